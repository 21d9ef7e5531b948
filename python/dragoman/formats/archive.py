"""Documents that are ZIP archives. The parts that are not edited are copied as they are."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from dragoman.errors import InputError
from dragoman.formats import packing, xml
from dragoman.formats.document import Document, Edit, Format, Slot
from dragoman.text.reading import LARGEST_DOCUMENT, decode

MAX_UNPACKED = 512 << 20
MAX_MEMBERS = 20_000

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED = 1  # A bit of a member's flags.
_CHUNK = 1 << 20
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, OverflowError, ValueError, zlib.error)
_PARTS_IN_VIEW = 16  # Slots are filled nearly in order, so later parts are seldom ready first.


@dataclass(slots=True)
class _Part:
    """A part that is replaced."""

    source: str
    content: object
    written: packing.Member | None = None


class Archive:
    """A ZIP file with some parts replaced. Its `bytes()` is the translated file."""

    def __init__(self, data: bytes, document: Document, structure: Collection[str]) -> None:
        """`structure` names the elements that no edit may add or lose. Empty means all."""
        self.document = document
        self._data = data
        names = "|".join(sorted(structure)) or r"[\w.-]+"
        self._structure = re.compile(rf"<(?:\w+:)?({names})[\s/>]")
        if data.startswith(_COMPOUND_FILE):
            raise InputError(
                "it has a password, or is in an Office format from before 2007; save it again"
                " without a password, as DOCX, PPTX or XLSX"
            )
        if data.count(packing.DIRECTORY_ENTRY) > MAX_MEMBERS:
            raise InputError(f"it holds more than {MAX_MEMBERS:,} files; divide it")
        with _reporting_damage():
            self._zip = ZipFile(BytesIO(data))
            self._members = {_name_of(member): member for member in self._zip.infolist()}
        self._check_directory()
        self.names = sorted(self._members, key=_with_numbers_in_order)
        self.shares_slots = False
        """Whether a part may show a passage that was read in another."""
        self.review_marks: dict[str, Callable[[str], str]] = {}
        """What to do to the finished text of a part, if any passage is in review."""
        self._unchecked = dict(self._members)
        self._replaced: dict[str, _Part] = {}
        self._unwritten: dict[str, list[Slot]] = {}
        """The slots that each part is waiting for."""
        self._first_slot = 0

    def __contains__(self, name: str) -> bool:
        return name in self._members

    @contextmanager
    def reading(self, name: str) -> Iterator[str]:
        """Gives the text of a part. Passages and errors are meanwhile said to be in that part."""
        if name not in self:
            raise InputError(f"it lacks the part {name}, so it is damaged or of another format")
        self.document.part = name
        self.document.heading = ""
        self._first_slot = len(self.document.slots)
        try:
            yield self.text(name)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except RecursionError:
            raise InputError(f"{name}: its markup is nested too deeply") from None

    def text(self, name: str) -> str:
        """The source of a part. Its errors do not name the part, as those of `reading` do."""
        member = self._members[name]
        if member.file_size > LARGEST_DOCUMENT:
            raise InputError(f"it unpacks to more than {LARGEST_DOCUMENT >> 20} MB; divide it")
        data = b"".join(self._chunks(member))
        self._unchecked.pop(name, None)
        return decode(data, xml.declared_encoding(data))

    def parse(self, name: str, prefixes: Mapping[str, str]) -> xml.Element:
        with self.reading(name) as source:
            return xml.parse(source, self.document, prefixes)

    def edit(self, name: str, find_edits: Callable[[str], Iterable[Edit]]) -> None:
        """Applies to an XML part the edits that are found in its text."""
        with self.reading(name) as source:
            if edits := list(find_edits(source)):
                self.replace(name, source, xml.edited(source, edits))

    def replace(self, name: str, source: str, content: object) -> None:
        """The `str()` of `content` will be the part whose text is `source`."""
        self._replaced[name] = _Part(source, content)
        self._unwritten[name] = self.document.slots[self._first_slot :]

    def check_unread(self) -> None:
        """Checks the CRC of the other members now, while the model has work and little is lost."""
        for member in self._unchecked.values():
            for _ in self._chunks(member):
                self.document.check_cancelled()

    def write_ahead(self) -> bool:
        """Writes a part whose slots have their final text, and says whether there was one."""
        if self.shares_slots:
            return False
        for name, slots in islice(self._unwritten.items(), _PARTS_IN_VIEW):
            while slots and slots[-1].is_settled:
                slots.pop()
            if not slots:
                del self._unwritten[name]
                self._replaced[name].written = self._written(name)
                return True
        return False

    def __bytes__(self) -> bytes:
        is_in_review = any(slot.in_review for slot in self.document.slots)
        marks = self.review_marks if is_in_review else {}
        members = (
            self._marked(name, marks[name]) if name in marks else self._written(name)
            for name in self._members
        )
        return packing.pack(members, self._zip.comment)

    def checksums(self) -> list[tuple[str, int]]:
        """The CRC of each part as it is now, by its name."""
        found = {name: member.CRC for name, member in self._members.items()}
        for name, part in self._replaced.items():
            found[name] = zlib.crc32(str(part.content).encode())
        return sorted(found.items())

    def _written(self, name: str) -> packing.Member:
        member = self._members[name]
        if name not in self._replaced:
            return packing.copied(name, member, self._data)
        written = self._replaced[name].written
        return written or packing.replaced(name, member, self._translated(name).encode())

    def _marked(self, name: str, mark: Callable[[str], str]) -> packing.Member:
        if name in self._replaced:
            text = self._translated(name)
        else:
            with self.reading(name) as source:
                text = str(xml.edited(source, []))
        marked = mark(text)
        if not xml.is_well_formed(marked) and xml.is_well_formed(text):
            raise InputError(f"{name}: marks for review would damage it, so nothing was written")
        return packing.replaced(name, self._members[name], marked.encode())

    def _translated(self, name: str) -> str:
        part = self._replaced[name]
        text = str(part.content)
        # Some books hold pages that were never XML.
        if (damage := self._damage(part.source, text)) and xml.is_well_formed(part.source):
            raise InputError(f"{name}: its translation {damage}, so nothing was written")
        return text

    def _damage(self, source: str, text: str) -> str:
        """Reads a part back, and says how its markup differs from the source's, if it does."""
        if text == source:
            return ""
        if not xml.is_well_formed(text):
            return "is not well-formed XML"
        before = Counter(self._structure.findall(source))
        after = Counter(self._structure.findall(text))
        for name in sorted(before | after):
            if before[name] != after[name]:
                return f"has {after[name]} <{name}> elements where the source has {before[name]}"
        return ""

    def _check_directory(self) -> None:
        members = self._zip.infolist()
        if sum(member.file_size for member in members) > MAX_UNPACKED:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED >> 20} MB; divide it")
        if len(members) > len(self._members):
            raise InputError("it is damaged: two of its parts have the same name")
        for member in members:
            if member.flag_bits & _ENCRYPTED:
                raise InputError("it has a password; save it again without one")
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise InputError(
                    f"{member.filename} is compressed with another method than Deflate"
                )

    def _chunks(self, member: ZipInfo) -> Iterator[bytes]:
        """Read in chunks, a member never unpacks past the size that it states."""
        with _reporting_damage(), self._zip.open(member) as file:
            while chunk := file.read(_CHUNK):
                yield chunk


def archive_format(
    read: Callable[[Archive], None], structure: Collection[str] = (), *, marks_review: bool = False
) -> Format:
    """The format whose parts `read` edits. `structure` is as for `Archive`, without prefixes."""

    def read_archive(source: str, document: Document) -> Archive:
        archive = Archive(document.data or b"", document, structure)
        read(archive)
        archive.check_unread()
        document.write_ahead = archive.write_ahead
        return archive

    return Format(read_archive, marks_review=marks_review)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"it is not a ZIP archive, or it is damaged: {error}") from None


def _name_of(member: ZipInfo) -> str:
    """The formats require UTF-8 names, which not every packer marks as such."""
    if not member.filename:
        raise BadZipFile("a part has no name")
    is_marked = member.flag_bits & packing.UTF8_NAME
    return member.filename if is_marked else member.filename.encode("cp437").decode()


def _with_numbers_in_order(name: str) -> str:
    """Puts slide2 before slide10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), name)
