import numpy as np
import pytest
from PIL import Image
from scipy import io, ndimage

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.saliency.dataset import read_gaze
from kinelens.evaluation.saliency.truth import fixations_of, truth_of
from kinelens.media.images import Photo

POINTS = np.array([[10, 5], [30, 20]])
MARKS = np.zeros((30, 40), np.uint8)
MARKS[POINTS[:, 1], POINTS[:, 0]] = 255
BLURRED = ndimage.gaussian_filter(MARKS.astype(float), 1.2, mode="constant")
DENSITY = (255 * BLURRED / BLURRED.max()).round().astype(np.uint8)


def put(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            io.savemat(path, content)
        elif isinstance(content, str):
            path.write_text(content, newline="")
        else:
            Image.fromarray(content).save(path, quality=95)
    return folder


def truth(data):
    (viewing,) = read_gaze(data).viewings
    return truth_of(
        viewing, photo := Photo(viewing.image), fixations_of(viewing, photo), None
    ), viewing.subset


def viewers(*fields):
    return np.array([dict(own) for own in fields], object)


OSIE = {"img": "a.jpg", "subjects": viewers(*({"fix_x": x + 1.0, "fix_y": y + 1.0} for x, y in POINTS))}
LAYOUTS = {
    "SALICON": {
        "images/val/a.jpg": MARKS,
        "maps/val/a.png": DENSITY,
        "fixations/val/a.mat": {
            "gaze": viewers({"fixations": POINTS[:1] + 1}, {"fixations": POINTS[1:] + 1})
        },
        "images/test/b.jpg": MARKS,
    },
    "MIT1003": {
        "ALLSTIMULI/a.jpeg": MARKS,
        "ALLFIXATIONMAPS/a_fixMap.jpg": DENSITY,
        "ALLFIXATIONMAPS/a_fixPts.jpg": MARKS,
    },
    "CAT2000": {
        "Stimuli/Art/1.jpg": MARKS,
        "FIXATIONLOCS/Art/1.mat": {"fixLocs": MARKS // 255},
        "Stimuli/Sky/1.jpg": MARKS,
    },
    "OSIE": {"stimuli/a.jpg": MARKS, "eye/fixations.mat": {"fixations": viewers(OSIE)}},
    "CSV": {"a.jpg": MARKS, "gaze.csv": "image,x,y\na.jpg,10,5\na.jpg,30,20\n"},
    "a typed CSV": {
        "photos/a.jpg": MARKS,
        "gaze.csv": "\ufeffStudy\r\nViewer;Fix Y;Fix X;Stimulus\r\n"
        "1;5,0;10,2;A.JPG\r\n;;;\r\n1;.;.;a\r\n2;20;30;a\r\n2;-8;99;a",
    },
    "fractions": {"a.jpg": MARKS, "gaze.csv": "image,x,y\na.jpg,0.26,0.18\na.jpg,0.76,0.68\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_truth(tmp_path, layout):
    (fixations, density), subset = truth(put(tmp_path, LAYOUTS[layout]))
    np.testing.assert_allclose(sorted(fixations.tolist()), (POINTS + 0.5) / [40, 30])
    np.testing.assert_allclose(density / density.max(), DENSITY / 255, atol=0.03)
    assert subset == ("validation" if layout == "SALICON" else None)


def test_a_smaller_map_alone_is_enlarged(tmp_path):
    (fixations, density), subset = truth(
        put(tmp_path, {"Train/images/a.jpg": MARKS, "Train/maps/A.png": DENSITY[::2, ::2]})
    )
    assert (fixations, density.shape, subset) == (None, (30, 40), "training")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"g.csv": "image,x,y\na.jpg,300,200\na.jpg,1,1"}, "only 1 of its 2 fixations are on it"),
        (
            {"g.csv": "image,x,y\na.jpg,left,2\nb.jpg,1,2"},
            r"(?s)line 2: the fixation is 'left'.*line 3: 'b.jpg' is not in",
        ),
        ({"g.csv": "image,x,y\none/a.jpg,3,2\ntwo/a.jpg,1,2"}, "and another name both lead to"),
        ({"maps/a.png": DENSITY.T}, "is 30 x 40, but its image is 40 x 30"),
        ({"maps/a.png": 0 * DENSITY}, "is all black"),
        ({"maps/a.png": np.full((30, 40, 3), [255, 0, 0], np.uint8)}, "is in colour"),
        ({"maps/a.png": DENSITY, "maps/a.jpg": DENSITY}, "is the same image's density"),
        ({"fixations/a.mat": {"gaze": 3}}, "laid out like neither"),
        ({"fixations.mat": {"other": 3}}, "holds no matrix called fixations"),
        ({"fixations.mat": {"fixations": np.eye(2)}}, "not laid out like OSIE's"),
        ({}, "has no images with maps or fixations"),
    ],
)
def test_mistakes_are_named(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        truth(put(tmp_path, {"a.jpg": MARKS, **files}))


def test_osies_two_files_agree_but_for_the_pixel_that_they_count_from(shared_data):
    mat, table = (
        read_gaze(shared_data / "osie" / name, subset="last:100").viewings
        for name in ("eye/fixations.mat", "fixations.csv")
    )
    assert [v.image.resolve() for v in mat] == [v.image.resolve() for v in table] and len(mat) == 100
    np.testing.assert_allclose(mat[7].fixations + 1, table[7].fixations, atol=0.06)
    with pytest.raises(UsageError, match="There is no first:501"):
        read_gaze(shared_data / "osie", subset="first:501")
