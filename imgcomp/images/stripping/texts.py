"""What stays of the texts that give a TIFF its axes and scale: numbers and units, no free text."""

import json
import re
from collections import defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_NUMBERS = re.compile(r"(?:[-+\d\s.,eE{}]|nan|inf)+", re.IGNORECASE)
_AXES_KEYS = re.compile(
    r"ImageJ|SCIFIO|images|channels|slices|frames|hyperstack|mode|order|loop|fps|min|max|cf|c\d"
    r"|spacing|finterval|[xyz]origin|[xyztv]?unit|shape|axes|truncated"
    r"|(?:PhysicalSize[XYZ]|TimeIncrement)(?:Unit)?"
)
# The elements of OME-XML that stay, each with its attributes that do.
_OME = {
    "OME": "UUID",
    "BinaryOnly": "MetadataFile|UUID",
    "Image": "ID",
    "Pixels": "ID|DimensionOrder|(Pixel)?Type|Size.|BigEndian|Interleaved|SignificantBits"
    "|(PhysicalSize.|TimeIncrement)(Unit)?",
    "Channel": "ID|SamplesPerPixel|Color|(Emission|Excitation)Wavelength(Unit)?",
    "LightPath": "",
    "MetadataOnly": "",
    "TiffData": "IFD|First.|PlaneCount|NumPlanes",
    "UUID": "FileName",
    "Plane": "The.|(DeltaT|ExposureTime|Position.)(Unit)?",
    "Plate": "ID|Rows|Columns",
    "Well": "ID|Row|Column",
    "WellSample": "ID|Index|Position.(Unit)?",
    "ImageRef": "ID",
    # Axes beyond OME's five are in an annotation.
    "AnnotationRef": "ID",
    "StructuredAnnotations": "",
    "XMLAnnotation": "ID|Namespace",
    "Value": "",
    "Modulo": "namespace",
    **dict.fromkeys(("ModuloAlongZ", "ModuloAlongT", "ModuloAlongC"), "Type|Start|Step|End|Unit"),
    "Label": "",
}
_GDAL_ATTRIBUTES = {"name", "sample", "role"}
_GDAL_ROLES = {"scale", "offset", "unittype", "colorinterp"}
_GDAL_NUMBERS = {"NODATA_VALUES", "scale_factor", "add_offset", "_FillValue", "missing_value"}
_ORIENTATION_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="%d"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


def kept_xmp(orientation: int) -> bytes:
    return _ORIENTATION_PACKET % orientation if orientation != 1 else b""


def kept_description(text: bytes) -> bytes:
    """Of ImageJ's, tifffile's or OME's description. Any other goes whole."""
    if text.startswith((b"ImageJ=", b"SCIFIO=", b"shape=")):
        lines = text.splitlines(keepends=True)
        return b"".join(line for line in lines if _is_axes_line(line.decode("latin-1")))
    if text.startswith(b"{"):
        return _kept_json(text)
    root = _parse_xml(text)
    return _kept_ome(root) if _name(root) == "OME" else b""


def kept_gdal_metadata(text: bytes) -> bytes:
    """What turns each band's samples into measurements."""
    root = Element("GDALMetadata")
    for item in _parse_xml(text):
        is_number = item.get("name") in _GDAL_NUMBERS and _NUMBERS.fullmatch(item.text or "")
        if is_number or item.get("role") in _GDAL_ROLES:
            attributes = {key: value for key, value in item.items() if key in _GDAL_ATTRIBUTES}
            ElementTree.SubElement(root, "Item", attributes).text = item.text
    return ElementTree.tostring(root) if len(root) else b""


def _is_axes_line(line: str) -> bool:
    key, equals, _ = line.partition("=")
    return bool(equals and _AXES_KEYS.fullmatch(key))


def _kept_json(text: bytes) -> bytes:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        return b""
    kept = {
        key: value
        for key, value in given.items()
        if _AXES_KEYS.fullmatch(key) and not isinstance(value, dict)
    }
    if "shape" not in kept:
        return b""
    return text if kept == given else json.dumps(kept).encode()


def _kept_ome(root: Element) -> bytes:
    further_axes = {
        element.get("ID")
        for element in root.iterfind("{*}StructuredAnnotations/{*}XMLAnnotation")
        if element.find("{*}Value/{*}Modulo") is not None
    }
    # Files of a set find each other by UUID and name. A lone file needs neither.
    is_alone = root.find("{*}BinaryOnly") is None and all(
        link.text == root.get("UUID") for link in root.iterfind(".//{*}UUID")
    )
    ids: defaultdict[str, int] = defaultdict(lambda: len(ids))  # a source's can name its server

    def stays(element: Element) -> bool:
        name = _name(element)
        if name in ("XMLAnnotation", "AnnotationRef"):
            return element.get("ID") in further_axes
        return name in _OME and not (name == "UUID" and is_alone)

    bare = Element("OME", xmlns=root.tag[1:].partition("}")[0] if "}" in root.tag else "")
    pending = [(root, bare)]
    for element, copy in pending:  # which grows
        for key, value in element.items():
            if key == "ID":
                value = f"{copy.tag.removesuffix('Ref').removeprefix('XML')}:{ids[value]}"
            if re.fullmatch(_OME[copy.tag], key) and not (key == "UUID" and is_alone):
                copy.set(key, value)
        if copy.tag == "UUID" or (copy.tag == "Label" and _NUMBERS.fullmatch(element.text or "")):
            copy.text = element.text
        for child in filter(stays, element):
            pending.append((child, ElementTree.SubElement(copy, _name(child))))
    return ElementTree.tostring(bare, "UTF-8", xml_declaration=True)


def _parse_xml(text: bytes) -> Element:
    try:
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError):
        return Element("")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
