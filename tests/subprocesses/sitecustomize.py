"""Python runs this as it starts, in each of the hundreds of processes that the tests launch.

They would spend a third of their short lives searching what they have imported for garbage.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
