"""Whatever an operator is given, it returns or raises an error that names an argument."""

import inspect

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kinelens import ops
from tests.ops.test_bad_input import GOOD
from tests.untrusted import harm

WORDS = ["nearest", "linear", "mean", "max", "gaussian"]
OTHERS = [(2, 3), (0, 1), (1, 2, 3), (2, None), [[1, 2], [3]], [[[1, 2, 3, 4]], None], b"ab", 1j, object()]
DTYPES = ["f2", "f4", "f8", ">f4", "i4", "i8", "u1", "u8", "?", "c8", "O", "U1", "M8[s]"]
VALUES = [0, 1, -1, 2, 4.5, 1e-40, 65504, 1e9, -1e9, 2**31, 1e37, -1e37, 1e300, np.nan, np.inf]


def odd_array(like, chance):
    shape = list(np.shape(like))
    if chance.random() < 0.3:
        place = chance.randrange(len(shape) + 1)
        shape[place : place + 1] = chance.choice([[], [0], [1], [3], [2, 2]])
    array = np.resize(np.asarray(like, np.float64), shape)
    for _ in range(chance.choice([0, 1, 3]) * bool(array.size)):
        array.flat[chance.randrange(array.size)] = chance.choice(VALUES)
    with np.errstate(all="ignore"):
        array = array.astype(chance.choice([like.dtype] * 13 + DTYPES))
    forms = [np.asarray, np.flip, np.asfortranarray, np.ndarray.tolist, lambda own: [own, own]]
    forms += [torch.from_numpy] * (array.dtype.kind in "fiubc" and array.dtype.isnative)
    forms += [lambda own: np.broadcast_to(own[:1], (2**40, *own.shape[1:]))] * bool(array.ndim and len(array))
    return chance.choice(forms)(array)


@pytest.mark.parametrize("name", GOOD)
@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_odd_arguments(name):
    operator, endings = getattr(ops, name), set()
    names = list(inspect.signature(operator).parameters)
    tables = {"boxes": GOOD["roi_pool"]["boxes"][:, 1:]}
    arrays = {"labels": np.int64([0, 1]), "groups": np.int64([0, 0]), **GOOD[name]}

    @harm.fuzzing(15)
    @given(st.randoms(use_true_random=True))
    def run(chance):
        for _ in range(40):
            arguments = dict(GOOD[name])
            for changed in chance.sample(names, chance.choice([1, 1, 2, 3])):
                if changed in tables and chance.random() < 0.3:
                    arguments[changed] = [odd_array(tables[changed], chance) for _ in range(2)]
                elif isinstance(like := arrays.get(changed), np.ndarray) and chance.random() < 0.85:
                    arguments[changed] = odd_array(like, chance)
                else:
                    choices = [harm.ODD_VALUES, harm.ODD_NUMBERS, WORDS, OTHERS, [np.zeros(1), np.int8(2)]]
                    arguments[changed] = chance.choice(chance.choice(choices))
            try:
                operator(**arguments)
                endings.add("returned")
            except (ValueError, TypeError) as error:
                assert any(own in str(error).split(" got ")[0] for own in names), error
                endings.add("refused")

    run()
    assert endings == {"returned", "refused"}
