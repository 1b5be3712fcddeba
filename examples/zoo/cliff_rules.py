"""What guarded.yml names for CliffWalking. Its folder must be on PYTHONPATH."""


def steps_off_the_cliff(square, action):
    return (square == 36 and action == 1) or (25 <= square <= 34 and action == 2)


def fell(square, action, next_square, info):
    return next_square == 36 and square not in (24, 36)
