"""A zip archive. A worker reads a member by its offset, without the archive's directory."""

import bz2
import lzma
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from imgcomp.errors import InputError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob, Buffer, open_blob
from imgcomp.inputs.archives.archive import A_LINK, NOT_A_FILE, Archive, check_expansion
from imgcomp.inputs.entry import Entry
from imgcomp.inputs.listing import Row

UNIX = 3
EXTENDED_TIME = 0x5455
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the signature; the lengths of the name and the extras
_IS_ENCRYPTED, _IS_UTF8 = 1, 1 << 11
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LZMA_STEP = 1 << 12  # `zipfile` unpacks all of what it reads at once


class Zip(Archive):
    """An entry's place is its header's offset, its packed size, its method and its checksum."""

    def rows(self) -> Iterator[Row]:
        try:
            members = zipfile.ZipFile(open_blob(self.file)).filelist
        except (zipfile.BadZipFile, ValueError, OverflowError, NotImplementedError) as error:
            raise InputError("it is not a zip archive, or is damaged or cut short") from error
        if any(member.flag_bits & _IS_ENCRYPTED for member in members):
            raise InputError("the archive is encrypted; unpack it, and give the folder")
        # Members may overlap, so their packed sizes do not count.
        check_expansion(sum(member.file_size for member in members), len(self.file))
        members.reverse()
        while members:
            yield _row(members.pop())

    def chunks(self, entry: Entry) -> Iterator[Buffer]:
        offset, packed_size, method, wanted = entry.place
        left, checksum = entry.size, 0
        step = _LZMA_STEP if method == zipfile.ZIP_LZMA else CHUNK_BYTES
        with suppress(OSError, EOFError, struct.error, zlib.error, lzma.LZMAError):
            header = bytes(self.file[max(offset, 0) : offset + _LOCAL_HEADER.size])
            signature, *lengths = _LOCAL_HEADER.unpack(header)
            start = offset + len(header) + sum(lengths)
            file = _opened(self.file[start : start + packed_size], method, entry.size)
            while signature == b"PK\3\4" and left and (chunk := file.read(min(step, left))):
                left, checksum = left - len(chunk), zlib.crc32(chunk, checksum)
                if left or checksum == wanted:
                    yield chunk
        if left or checksum != wanted:
            raise InputError("the archive is damaged: this file does not match its checksum")


def _opened(packed: Blob, method: int, size: int) -> IO[bytes]:
    file = open_blob(bytes(packed) if len(packed) <= CHUNK_BYTES else packed)
    if method == zipfile.ZIP_BZIP2:  # here `zipfile` sets no bound on what a read unpacks
        return bz2.open(file)
    member = zipfile.ZipInfo()
    member.compress_type, member.compress_size, member.file_size = method, len(packed), size
    return zipfile.ZipExtFile(file, "r", member)  # type: ignore[return-value]


def _row(member: zipfile.ZipInfo) -> Row:
    name, fault = _name(member), None
    mode = member.external_attr >> 16 if member.create_system == UNIX else 0
    if stat.S_ISLNK(mode):
        fault = A_LINK
    elif stat.S_ISCHR(mode) or stat.S_ISBLK(mode):  # zip marks what it read from a pipe as one
        fault = NOT_A_FILE
    elif member.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
        fault = f"imgcomp does not read zip's method {method}; unpack it, and give the folder"
    place = member.header_offset, member.compress_size, member.compress_type, member.CRC
    mtime_ns, is_folder = _seconds(member) * 10**9, name.endswith("/")
    return Row(name, place, member.file_size, mode & 0o777 or None, mtime_ns, is_folder, fault)


def _name(member: zipfile.ZipInfo) -> str:
    name = member.orig_filename
    if not member.flag_bits & _IS_UTF8:  # macOS and Linux write UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name if member.create_system == UNIX else name.replace("\\", "/")


def _seconds(member: zipfile.ZipInfo) -> int:
    """The plain field is in local time, and in steps of two seconds."""
    extra = member.extra
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<HH", extra)
        if tag == EXTENDED_TIME and min(length, len(extra) - 4) >= 5 and extra[4] & 1:
            return int.from_bytes(extra[5:9], "little", signed=member.date_time[0] < 2038)
        extra = extra[4 + length :]
    return int(time.mktime((*member.date_time, 0, 0, -1)))
