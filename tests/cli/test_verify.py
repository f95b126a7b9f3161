from pathlib import Path

import pytest
from PIL import Image

from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.formats.fingerprint import Fingerprint


@pytest.fixture(autouse=True)
def encoded(run, photo, model):
    photo("in/a.png")
    photo("in/small.jpg", quality=10, optimize=True)
    Path("in/labels.txt").write_text("cat")
    return run("encode in -o out -m m.imgm --json").reports


def test_it_measures_the_reported_quality_and_writes_nothing(run, encoded, tree):
    before = tree(".")
    reports = run("verify out --source in --json").reports
    assert reports["out/a.png.imgc"]["psnr"] == encoded["in/a.png"]["psnr"]
    assert tree(".") == before


@pytest.mark.parametrize("pattern", ["a.png.imgc", "small.jpg.imgc", "*.imgm"])
def test_a_flipped_bit_fails(run, pattern):
    path = next(Path("out").glob(pattern))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)
    assert run("verify out --json", status=1).reports[str(path)]["status"] == "error"


@pytest.mark.parametrize("name", ["a.png", "small.jpg", "labels.txt", "new.png", "new.txt"])
def test_a_changed_or_new_source_fails(run, photo, name):
    photo(f"in/{name}", 3, format="png")
    [line] = run("verify out --source in --quiet", status=1).err.splitlines()
    assert name in line


def test_a_link_to_the_source_is_no_copy(run):
    Path("out/labels.txt").unlink()
    Path("out/labels.txt").symlink_to("../in/labels.txt")
    assert "labels.txt" in run("verify out --source in", status=1).err


def test_excluded_sources_are_not_required(run):
    Path("in/new.tmp").touch()
    assert "none is missing" in run("verify out --source in --exclude *.tmp").err


def test_nothing_to_verify_is_no_success(run):
    assert "nothing" in run("verify in", status=1).err
    assert "typo" in run("verify out --source typo", status=1).err


def test_an_exact_container_with_other_pixels_is_no_copy(run, photo):
    photo("in/a.png")
    photo("other/a.png", 5)
    run("encode in -o out --lossless --force")
    run("encode other -o wrong --lossless")
    right, wrong = (
        read_container(Path(f"{name}/a.png.imgc").read_bytes()) for name in ("out", "wrong")
    )
    Path("out/a.png.imgc").write_bytes(
        write_container(right | {Section.PIXELS: wrong[Section.PIXELS]})
    )
    assert "promises 0" in run("verify out --source in", status=1).err


def rewrite(path, change):
    sections = read_container(Path(path).read_bytes())
    Path(path).write_bytes(write_container(sections | change(sections)))


def forge_source_hash(container, source, **changes):
    """As if the short hash of another file were the same by chance."""

    def change(sections):
        found = Fingerprint.from_bytes(sections[Section.FINGERPRINT])
        hashed = Fingerprint.of([Path(source).read_bytes()]).source
        return {Section.FINGERPRINT: found._replace(source=hashed, **changes).to_bytes()}

    rewrite(container, change)


def test_one_changed_sample_fails_even_if_the_hash_agrees(run, photo):
    pixels = photo("in/a.png").copy()
    pixels[5, 5, 0] ^= 64
    Image.fromarray(pixels).save("in/a.png")
    forge_source_hash("out/a.png.imgc", "in/a.png")
    assert "not the error that its encoder measured" in run("verify out --source in", status=1).err


def test_a_file_with_no_record_of_its_error_must_resemble_its_source(run, photo):
    forge_source_hash("out/a.png.imgc", "in/a.png", squared_error=None)
    run("verify out --source in")
    photo("in/a.png", 20)
    forge_source_hash("out/a.png.imgc", "in/a.png")
    assert "no record" in run("verify out --source in", status=1).err


@pytest.mark.parametrize("archive", ["in/set.imgp", "in/coded"])
def test_an_archive_inside_the_source_is_no_copy(run, archive):
    run("encode in -o", archive)
    Path("link").symlink_to("in")
    for words in (archive, archive.replace("in/", "link/"), "."):
        run(f"verify {words} --source in", status=1)
    run(f"verify {archive} --source link", status=1)


def test_a_way_through_the_source_is_no_copy(run):
    Path("in/way").symlink_to("../out")
    assert "would go" in run("verify in/way --source in", status=1).err


@pytest.mark.parametrize("pattern", ["a.png.imgc", "*.imgm"])
def test_a_link_to_a_file_in_the_source_fails(run, pattern):
    path = next(Path("out").glob(pattern))
    Path("in/kept").mkdir()
    path.symlink_to(path.rename(Path("in/kept", path.name)).absolute())
    assert "would go" in run("verify out --source in --exclude kept", status=1).err


def test_the_source_may_be_the_working_directory(run, monkeypatch):
    monkeypatch.chdir("in")
    run("verify ../out --source .")


def test_a_model_that_only_the_flag_gives_does_not_count(run):
    next(Path("out").glob("*.imgm")).unlink()
    run("verify out -m m.imgm")
    assert "does not count" in run("verify out -m m.imgm --source in", status=1).err


@pytest.mark.parametrize("output", ["again", "again.imgp"])
@pytest.mark.parametrize("name", ["sub/empty/", ".imgcomp-0123abcd-0123456789ab.partial"])
def test_nothing_in_the_source_is_overlooked(run, output, name):
    Path("in", name).mkdir(parents=True) if name.endswith("/") else Path("in", name).touch()
    assert name.rstrip("/") in run("verify out --source in", status=1).err
    run("encode in -o", output)
    run(f"verify {output} --source in")
    run(f"decode {output} -o back")
    assert Path("back", name).exists()


def test_what_decode_would_refuse_fails(run, photo):
    photo("in/b.jpg", quality=100)
    run("encode in -o out -m m.imgm --resume")
    for folder in ("in", "out"):
        Path(folder, "b.jpg.png").mkdir()
        Path(folder, "b.jpg.png/c.txt").touch()
    assert "b.jpg.png" in run("verify out --source in", status=1).err
    run("encode in -o again -m m.imgm")
    run("verify again --source in")
    run("decode again -o back")


def test_the_last_line_says_what_deleting_the_source_costs(run, photo):
    photo("in/b.jpg", quality=100)
    run("encode in -o out -m m.imgm --resume")
    last = run("verify out --source in").err.splitlines()[-1]
    assert "2 will come back lossy and 1 renamed" in last
    assert "owners" in last and "extended attributes" in last


def test_a_copy_that_is_a_link_into_the_source_is_named(run):
    Path("out/labels.txt").unlink()
    Path("out/labels.txt").symlink_to("../in/labels.txt")
    assert "out/labels.txt would go with the source" in run("verify out --source in", status=1).err


def test_containers_in_the_source_pass_only_as_a_folder_encoded_in_place(run, photo):
    photo("own/a.png")
    run("encode own")
    run("verify own/a.png.imgc --source own --exclude *.imgc", status=1)
    assert "keep the folder" in run("verify own --source own").err
