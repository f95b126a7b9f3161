"""Inputs and packs behind URLs."""

import multiprocessing
import os
import sys
import traceback
from itertools import count
from pathlib import Path

import fsspec
import pytest
import s3_server
from archive_files import image_file, read_tar, write_tar

import imgcomp
from imgcomp.errors import Error, OutputError
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.remote import Remote
from imgcomp.formats.urls import shown, with_credentials_of, without_credentials

FILES = {f"d{n % 2}/{n}.bmp": image_file(n, "bmp") for n in range(5)}
FILES |= {"d0/same.bmp": FILES["d0/0.bmp"], "a b?#%20é.txt": b"labels", "empty": b""}
OPENERS = (
    "open_pack",
    "open_array",
    "create_pack",
    "train",
    "encode_file",
    "decode_file",
    "load_model",
)
_numbers = count()


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, s3_server.running(patch) as server:
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("staging")))
        yield server


@pytest.fixture
def bucket(s3):
    s3.drops.clear()
    s3.files.mkdir(name := f"bucket-{next(_numbers)}")
    return f"s3://{name}"


@pytest.fixture
def folder():
    for name, data in FILES.items():
        (path := Path("in", name)).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(data)


def upload(s3, prefix, files=FILES):
    for name, data in files.items():
        s3.files.pipe_file(f"{prefix}/{name}", data)


def staged():
    return list(Path(os.environ["TMPDIR"]).glob("imgcomp-*/*"))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_prefix_becomes_a_pack_in_a_bucket(run, s3, bucket, tree, on_cluster, request):
    more = (
        ["--scheduler", request.getfixturevalue("cluster").scheduler_address] if on_cluster else []
    )
    upload(s3, f"{bucket}/in")
    upload(s3, bucket, {"in2/sibling": b"no"})
    s3.files.call_s3("put_object", Bucket=bucket[5:], Key="in/marker/", Body=b"")
    reports = run(f"encode {bucket}/in -o {bucket}/set.imgp --json", *more).reports
    assert reports[f"{bucket}/in/d0/0.bmp"]["output"] == f"{bucket}/set.imgp/d0/0.bmp"
    run(f"verify {bucket}/set.imgp --source {bucket}/in/", *more)
    run(f"decode {bucket}/set.imgp -o out", *more)
    assert tree("out") == FILES and not staged()
    assert not Path("out/empty").stat().st_mode & 0o022


def test_files_archives_and_members_are_inputs(run, s3, bucket, tree):
    write_tar("a.tgz", FILES.items(), "w:gz")
    run("decode a.tgz -o a.zip")
    run("decode a.tgz -o a.tar")
    upload(s3, bucket, {name: Path(name).read_bytes() for name in ("a.tgz", "a.zip", "a.tar")})
    for kind in "tgz", "zip", "tar":
        run(f"encode {bucket}/a.{kind} -o {kind}.imgp")
        run(f"decode {kind}.imgp -o {kind}.tar")
        assert {name: data for name, *_, data in read_tar(f"{kind}.tar")} == FILES
    upload(s3, bucket, {"one.bmp": FILES["d0/0.bmp"], "set.imgp": Path("tar.imgp").read_bytes()})
    assert "give -o" in run(f"encode {bucket}/one.bmp", status=2).err
    run(f"encode {bucket}/one.bmp {bucket}/a.zip/d1/1.bmp {bucket}/set.imgp/d0/2.bmp -o coded")
    assert sorted(tree("coded")) == ["1.bmp.imgc", "2.bmp.imgc", "one.bmp.imgc"]
    assert run(f"info {bucket}/set.imgp --json").reports[f"{bucket}/set.imgp"]["images"] == 6
    run(f"repair {bucket}/set.imgp -o sound.imgp")
    assert imgcomp.decode_file(imgcomp.encode_file(f"{bucket}/one.bmp")) == FILES["d0/0.bmp"]
    for name in "none.png", "none/", "none.tar", "none.imgp", "none.imgp/a.png":
        assert "no such file" in run(f"encode {bucket}/{name} -o none/", status=1).err


def test_models_and_sidecars_are_found_in_a_bucket(run, s3, bucket, tree, photo, model):
    photo("in/a.jpg")
    photo("in/b.jpg", 1)
    Path("in/a.cls").write_text("1")
    upload(s3, f"{bucket}/in", tree("in"))
    reports = run(f"encode {bucket}/in -o coded -m m.imgm -q 30 --json").reports
    assert [reports[f"{bucket}/in/{stem}.jpg"]["fidelity"] for stem in "ab"] == ["bytes", "lossy"]
    (alone,) = run(f"encode {bucket}/in/a.jpg -o a.imgc -m m.imgm -q 30 --json").reports.values()
    assert alone["fidelity"] == "bytes"
    upload(s3, f"{bucket}/coded", tree("coded"))
    run(f"decode {bucket}/coded -o out")
    run(f"decode {bucket}/coded/b.jpg.imgc -o b.png")
    assert tree("out")["b.jpg.png"] == Path("b.png").read_bytes()


def test_an_image_of_a_remote_pack_costs_one_request(run, s3, bucket, folder, monkeypatch):
    monkeypatch.setattr("imgcomp.formats.locations._FRONT_BYTES", 32)  # which are kept on opening
    run(f"encode in -o {bucket}/set.imgp")
    s3.requests.clear()
    pack = imgcomp.open_pack(f"{bucket}/set.imgp")
    assert len(s3.requests) == 5
    for name in "d1/3.bmp", "d0/same.bmp":
        s3.requests.clear()
        assert pack[name].shape == (16, 16, 3)
        assert [(method, bool(span)) for method, _, span in s3.requests] == [("GET", True)]
    assert imgcomp.open_array(f"{bucket}/set.imgp/d1/3.bmp")[:2].shape == (2, 16, 3)
    reader = PackReader(f"{bucket}/set.imgp")
    numbers = [reader.number_of(name) for name in ("d1/3.bmp", "d0/2.bmp", "d0/4.bmp", "d1/3.bmp")]
    expected = list(map(reader.body, numbers))
    s3.requests.clear()
    assert reader.bodies(numbers) == expected and len(s3.requests) == 2


@pytest.mark.parametrize("cut", [None, -9])
def test_a_whole_pack_is_read_in_long_requests(run, s3, bucket, cut):
    with imgcomp.create_pack("set.imgp") as pack:
        for number in range(100):
            pack.add(str(number), os.urandom(100))
    upload(s3, bucket, {"set.imgp": Path("set.imgp").read_bytes()[:cut]})
    s3.requests.clear()
    assert "100 copied" in run(f"decode {bucket}/set.imgp -o out").err
    assert len(s3.requests) < 15


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_a_remote_pack(run, bucket, folder):
    run(f"encode in -o {bucket}/set.imgp")
    pack = imgcomp.open_pack(f"{bucket}/set.imgp")
    first = pack[3]
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((pack[3] != first).any()))
    )
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_an_object_is_replaced_only_when_asked(run, s3, bucket, folder, monkeypatch):
    url = f"{bucket}/set.imgp"
    run(f"encode in/d0 -o {url}")
    assert "exists; --append" in run(f"encode in/d1 -o {url}", status=1).err
    run(f"encode in/d1 -o {url} --append")
    with pytest.raises(OutputError, match="exists"):
        imgcomp.create_pack(url)
    with imgcomp.create_pack(url, append=True) as pack:
        pack.add("new.bmp", FILES["d1/1.bmp"])
    assert len(imgcomp.open_pack(url)) == 7
    assert "dropped from the pack" in run(f"encode in/d1 -o {url} --force").err
    for other, options in (url, {"append": True}), (f"{bucket}/new.imgp", {}):
        with pytest.raises(OutputError, match="is kept"), imgcomp.create_pack(other, **options):
            s3.files.pipe_file(other, b"another run's")
        assert s3.files.cat_file(other) == b"another run's"
    assert "no such bucket" in run("encode in -o s3://no-such/set.imgp", status=1).err
    assert not staged()


def test_a_failed_upload_leaves_no_object_and_can_be_resumed(run, s3, bucket, folder):
    s3.drops["PUT"] = 99
    assert "for --resume" in run(f"encode in -o {bucket}/set.imgp", status=1).err
    with pytest.raises(OutputError), imgcomp.create_pack(f"{bucket}/other.imgp") as pack:
        pack.add("a.txt", b"a")
    assert s3.files.find(bucket) == [] and len(staged()) == 1
    s3.drops["PUT"] = 1
    assert "6 skipped" in run(f"encode in -o {bucket}/set.imgp --resume").err
    run(f"verify {bucket}/set.imgp --source in")
    assert not staged()


def test_an_upload_in_parts_leaves_nothing_if_one_fails(s3, bucket, monkeypatch):
    monkeypatch.setattr("s3fs.core.calculate_chunksize", lambda size, chunksize: 1000)
    s3.drops["PUT"] = 99
    with pytest.raises(OutputError), imgcomp.create_pack(f"{bucket}/set.imgp") as pack:
        pack.add("noise", os.urandom(2500))
    assert ("POST", f"{bucket[4:]}/set.imgp", None) in s3.requests
    assert s3.files.find(bucket) == [] and s3.files.list_multipart_uploads(bucket[5:]) == []


def test_other_file_systems_get_the_pack_under_another_name_first(run, folder, monkeypatch):
    memory = fsspec.filesystem("memory")
    run("encode in -o memory://imgcomp/set.imgp")
    sound = memory.cat_file("imgcomp/set.imgp")

    def put_half(self, source, path):
        self.pipe_file(path, b"half")
        raise OSError("gone")

    monkeypatch.setattr(type(memory), "put_file", put_half)
    with pytest.raises(OutputError, match="gone"):
        imgcomp.create_pack("memory://imgcomp/set.imgp", force=True).close()
    assert memory.cat("imgcomp/*") == {"/imgcomp/set.imgp": sound}
    memory.rm("imgcomp", recursive=True)
    run(f"encode file://{Path.cwd()}/in -o file://{Path.cwd()}/set.imgp")
    assert len(imgcomp.open_pack("set.imgp")) == 6


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_dropped_connection_is_tried_again_and_then_reported(run, s3, bucket, scheme):
    s3.files.pipe_file(f"{bucket}/a.bmp", FILES["d0/0.bmp"], ACL="public-read")
    url = f"{bucket if scheme == 's3' else s3.url + bucket[4:]}/a.bmp"
    s3.drops["GET"] = 1
    run(f"encode {url} -o a.imgc")
    assert imgcomp.decode_file("a.imgc") == FILES["d0/0.bmp"]
    s3.drops["GET"] = 99
    assert f"cannot read {url}" in run(f"encode {url} -o b.imgc", status=1).err
    assert not Path("b.imgc").exists()


@pytest.mark.parametrize("later", [b"longer than it was", b"short", b"of the same"])
def test_an_object_that_changes_while_it_is_read_is_an_error(s3, bucket, later, monkeypatch):
    monkeypatch.setattr("imgcomp.formats.remote._FIRST_BYTES", 4)
    s3.files.pipe_file(f"{bucket}/a", b"hello world")
    chunks = (remote := Remote(f"{bucket}/a")).chunks(remote.facts())
    assert next(chunks) == b"hell"
    s3.files.pipe_file(f"{bucket}/a", later)
    with pytest.raises(Error, match="changed"):
        list(chunks)


def test_credentials_reach_no_output(run, s3, bucket, folder, caplog, monkeypatch):
    run("encode in -o set.imgp")
    write_tar("a.tar", FILES.items())
    public = {name: Path(name).read_bytes() for name in ("set.imgp", "a.tar")}
    for name, data in (
        public | {"a.bmp": FILES["d0/0.bmp"], "cut.imgp": public["set.imgp"][:-9]}
    ).items():
        s3.files.pipe_file(f"{bucket}/{name}", data, ACL="public-read")

    def signed(name):
        return f"{s3.url.replace('//', '//me:hunter2@')}{bucket[4:]}/{name}?sig=hunter2/x%3D"

    outcomes = [
        run("encode --json -o new.imgp", *map(signed, ["a.bmp", "a.tar"])),
        run("verify --json", signed("set.imgp"), "--source", signed("a.tar")),
        run("info --json", signed("set.imgp"), signed("set.imgp/d0/0.bmp")),
        run("decode --json -o out", signed("cut.imgp")),
        run("encode --json -o no", *map(signed, ["no.png", "no.tar", "no.imgp", ""]), status=1),
        run("encode in -o", signed("out.imgp"), status=2),
        run("decode set.imgp -o", signed("out"), status=2),
        run("decode set.imgp -o no -m", signed("m.imgm"), status=2),
        run("repair -o no.imgp", signed("no.imgp"), status=1),
        run(f"encode --json -o no s3://me:hunter2@{bucket[5:]}/a.bmp", status=1),
    ]
    texts = [outcome.err + outcome.out.decode() for outcome in outcomes]
    texts += [repr(imgcomp.open_pack(signed("set.imgp"))), *imgcomp.open_pack("new.imgp").names]
    with pytest.warns(UserWarning) as warned:
        imgcomp.open_pack(signed("cut.imgp"))
    texts.append(str(warned[0].message))

    def refuse(*arguments, **options):
        raise PermissionError(f"{s3_server.KEY} with {s3_server.SECRET} may not read it")

    monkeypatch.setattr(type(s3.files), "_call_s3", refuse)
    for url in signed("no.imgp"), f"{bucket}/set.imgp":
        for name in OPENERS:
            with pytest.raises(Error) as caught:
                getattr(imgcomp, name)(url)
            texts += traceback.format_exception(caught.value)
    for text in *texts, caplog.text:
        assert "hunter2" not in text and "me:" not in text and "dummy-" not in text


def test_a_large_record_travels_from_a_cluster_without_a_shared_disk(run, s3, bucket, cluster):
    upload(s3, f"{bucket}/in", {"noise": (noise := os.urandom(17 << 20))})
    run(f"encode {bucket}/in -o {bucket}/set.imgp --scheduler {cluster.scheduler_address}")
    assert imgcomp.open_pack(f"{bucket}/set.imgp").read_bytes("noise") == noise


def test_a_missing_library_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert "pip install gcsfs" in run("encode gs://bucket/in -o set.imgp", status=1).err


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:pw@host/a.png?sig=1/2&b=@#c", "https://host/a.png"),
        ("https://token@host:8080/img@2x.png", "https://host:8080/img@2x.png"),
        ("HTTPS://host:8080/img@2x.png?token", "HTTPS://host:8080/img@2x.png"),
        ("sftp://me:p@ss@host/a", "sftp://host/a"),
        ("ftp://me:a/b+c@host/a", "ftp://host/a"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ("https://host/a?next=http://me:pw@other/", "https://host/a"),
        ("s3://bucket/why?.png", "s3://bucket/why?.png"),
        ("az://box/a?sv=1&sig=2", "az://box/a"),
        ("abfs://box@account.dfs.core.windows.net/a", "abfs://box@account.dfs.core.windows.net/a"),
        ("simplecache::https://me:pw@host/a?b", "simplecache::https://host/a"),
        ("me:pw@host/a?b=c", "me:pw@host/a?b=c"),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, expected):
    assert shown(url) == expected and with_credentials_of(url, expected) == url
    assert without_credentials(f"cannot read '{url}': no") == f"cannot read '{expected}': no"
