from typing import TYPE_CHECKING

import gymnasium

from lockstep.data.files.fingerprints import digest, fingerprint
from lockstep.environments.host.source import EnvironmentSource

if TYPE_CHECKING:
    from decimal import Decimal


def test_a_functions_annotations_may_name_what_is_not_imported():
    def make(index, scale: Decimal | None = None):
        return gymnasium.make("CartPole-v1")

    assert EnvironmentSource(make).members_differ


def test_a_functions_fingerprint_holds_its_numbers_as_stored_runs_have_them():
    def reward(distance, bonus=7):
        return 2 * distance + 0.5 * distance**2 + 1000 + bonus

    assert fingerprint(reward) == digest(digest(b"reward").encode(), b"2", b"0.5", b"1000", b"7")
    assert fingerprint(lambda distance: 2 * distance) != fingerprint(lambda distance: 3 * distance)
