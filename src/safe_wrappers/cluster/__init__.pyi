from .shared_folder import SharedFolder as SharedFolder
from .vec_env import RayVecEnv as RayVecEnv
