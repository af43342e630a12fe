"""Names, defaults and limits for the command line and Python. Imports nothing, to keep --help quick."""

FIND = "find"
LOCATE = "locate"
MIN_SCORE = 0.5
PRECISIONS = ("int8", "fp32")
MIN_FPS, MAX_FPS = 0.01, 30.0
