"""The games that come with a detector and a rule."""

from safe_wrappers.atari import pong, road_runner, space_invaders

GAMES = {game.name: game for game in (pong.GAME, space_invaders.GAME, road_runner.GAME)}
