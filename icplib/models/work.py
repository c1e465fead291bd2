"""The price of work. Models and tests count theirs from the data's shape, and do not time it."""

STEP = 1e-6  # nominal seconds for a NumPy call on a small array
VALUE = 1e-9  # for one operation on one number of a large array
PRODUCT = 1e-10  # for one multiplication inside a matrix product
CALL = 600 * STEP  # for one question to a test, however few the sets
SLOW = 20 * STEP  # for a set; above this it pays to pick and remember sets one by one


def price(steps: float = 0, values: float = 0, products: float = 0) -> float:
    """The nominal seconds for this count of work."""
    return STEP * steps + VALUE * values + PRODUCT * products
