from collections.abc import Callable
from typing import TypeVar

from accelerate import Accelerator
from accelerate.utils import gather_object

from pointops import InputError

_Result = TypeVar("_Result")


def together(
    accelerator: Accelerator, work: Callable[[], _Result], everywhere: bool = False
) -> _Result:
    """Does `work` on the main process, or on all, and gives every process the main one's result.

    If it fails anywhere, every process raises that error, instead of losing its connection.
    """
    result, error = None, None
    if everywhere or accelerator.is_main_process:
        try:
            result = work()
        except (InputError, OSError, FloatingPointError) as failure:
            error = failure
    outcomes = gather_object([(result, error)])
    for _, error in outcomes:
        if error:
            raise error
    return outcomes[0][0]
