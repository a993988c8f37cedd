import numpy as np
import pytest

from CardiacFiberLib.cli.options import Parser, add_settings, settings_from
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.inputs import anatomy_options
from CardiacFiberLib.scan.scan import Image, Scan
from CardiacFiberLib.settings import FitSettings, as_options


@pytest.mark.parametrize("levels", [["apical", "mid"], "Apex, MID", "apical;mid", "('apical', 'mid')"])
def test_settings_as_people_type_them_reach_the_command_line_unchanged(levels):
    settings = FitSettings(slice_levels=levels, sequence="Spin Echo", frame=0, case=" -case\n7 ")
    values = {"slice_levels": ("apical", "mid"), "sequence": "spin-echo", "frame": 0, "case": "-case 7"}
    assert {name: getattr(settings, name) for name in values} == values
    add_settings(parser := Parser())
    assert settings_from(parser.parse_args(as_options(values))) == settings


@pytest.mark.parametrize("wrong", [{"slice_levels": "apical top"}, {"slice_levels": 3}, {"sequence": "epi"}])
def test_an_unknown_word_is_refused_by_its_option(wrong):
    with pytest.raises(InputError, match="`s"):
        FitSettings(**wrong)


def test_slice_levels_go_with_the_short_axis_slices():
    poses = [np.eye(4), np.eye(4), np.eye(4)[:, [0, 2, 1, 3]]]
    poses[1][2, 3] = 20
    scan = Scan(tuple(Image(np.ones((3, 5)), pose, 8, 500, np.eye(3)[0], n, 0) for n, pose in enumerate(poses)))
    for levels in ("basal apical", "basal apical mid"):
        options = anatomy_options(FitSettings(slice_levels=levels), scan)
        assert options["slice_levels"] == ("basal", "apical")
        np.testing.assert_allclose(options["slice_centres"], [[2, 1, 0], [2, 1, 20]])
    with pytest.raises(InputError, match="1 level, but the scan has 2"):
        anatomy_options(FitSettings(slice_levels="mid"), scan)
