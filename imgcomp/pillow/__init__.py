"""Import this module, and Pillow and imageio read and write `.imgc`."""

from imageio.config import known_extensions, known_plugins
from imageio.config.extensions import FileExtension
from imageio.config.plugins import PluginConfig
from PIL import Image

from imgcomp.formats.container import MAGIC
from imgcomp.formats.names import CONTAINER_SUFFIX
from imgcomp.pillow.image_file import ImgcImageFile
from imgcomp.pillow.saving import save, save_all

__all__ = ["ImgcImageFile"]

Image.register_open(ImgcImageFile.format, ImgcImageFile, lambda start: start.startswith(MAGIC))
Image.register_save(ImgcImageFile.format, save)
Image.register_save_all(ImgcImageFile.format, save_all)
Image.register_extension(ImgcImageFile.format, CONTAINER_SUFFIX)
Image.register_mime(ImgcImageFile.format, "image/x-imgc")

# imageio offers bytes to its plugins in turn. Pillow's would take ours, and return only one page.
_others = {name: known_plugins.pop(name) for name in list(known_plugins)}
known_plugins["imgcomp"] = PluginConfig("imgcomp", "ImgcompPlugin", "imgcomp.pillow.imageio_plugin")
known_plugins.update(_others)
known_extensions[CONTAINER_SUFFIX] = [
    FileExtension(extension=CONTAINER_SUFFIX, priority=["imgcomp"])
]
