"""Prepares a built-in model. Progress goes to standard error, and a failure's reason to output."""

import argparse
import itertools
import sys
from pathlib import Path

from kinelens.baking import Order
from kinelens.builtin import FIND_WEIGHTS, SALIENCY_WEIGHTS, open_bundle, own_weights
from kinelens.defaults import BUILT_IN, EVENTS, FIND, PEOPLE, SALIENCY
from kinelens.errors import KinelensError
from kinelens.progress import say
from kinelens.variants import Selection


def _prepare_find(order: Order) -> None:
    from kinelens_export.find.recipe import STEPS, export_find
    from kinelens_export.quiet import borrowed_torch

    steps = itertools.count(1)
    with borrowed_torch():
        export_find(
            order.folder,
            own_weights(FIND_WEIGHTS),
            lambda step: order.report(f"[{next(steps)}/{STEPS}] {step}"),
        )


def _prepare_people(order: Order) -> None:
    from kinelens_export.people.detector import chosen_detector
    from kinelens_export.people.words import ACTIONS, ATTRIBUTES, bake_people

    bake_people(open_bundle(FIND), ACTIONS, ATTRIBUTES, chosen_detector(None, None, order), order)


def _prepare_events(order: Order) -> None:
    from kinelens_export.events.occasions import OCCASIONS
    from kinelens_export.events.words import bake_events

    bake_events(open_bundle(FIND), OCCASIONS, order)


def _prepare_saliency(order: Order) -> None:
    from kinelens_export.saliency.shipped import write_built_in

    write_built_in(own_weights(SALIENCY_WEIGHTS), order)


_PREPARE = {
    FIND: _prepare_find,
    PEOPLE: _prepare_people,
    EVENTS: _prepare_events,
    SALIENCY: _prepare_saliency,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m kinelens_export", description=__doc__)
    parser.add_argument("name", choices=BUILT_IN)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        _PREPARE[arguments.name](
            Order(arguments.folder, Selection(None, None), [], lambda step: say(f"  {step}"))
        )
    except (KinelensError, OSError) as error:
        print(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
