"""What is taken out of MCP content before it goes to a model: metadata, and what is the user's."""

import io
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable

from porthole.errors import Stopped
from porthole.models.plain import Json, JsonObject

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_MOST_PIXELS = 80_000_000
# What Pillow reports of how to draw a picture, as opposed to what was written into it.
_HARMLESS = {
    *("dpi", "gamma", "srgb", "chromaticity", "transparency", "aspect", "interlace", "compression"),
    *("jfif", "jfif_version", "jfif_unit", "jfif_density", "progressive", "progression"),
    *("version", "background", "duration", "loop", "timestamp"),
}


def without_user_content(result: JsonObject) -> JsonObject:
    """The result without the blocks whose `audience` leaves the model out."""
    kept = {
        key: [block for block in result[key] if not is_for_user(block)]
        for key in ("content", "contents", "messages")
        if isinstance(result.get(key), list) and any(map(is_for_user, result[key]))
    }
    return result | kept if kept else result


def is_for_user(block: Json) -> bool:
    """Whether a block, or the message or resource in it, is for the user alone."""
    match block:
        case {"annotations": {"audience": list(audience)}} if (
            "user" in audience and "assistant" not in audience
        ):
            return True
        case {"content": inner} | {"resource": inner}:
            return any(map(is_for_user, inner if isinstance(inner, list) else [inner]))
    return False


def payload(block: JsonObject) -> tuple[str, str | None]:
    """The key of the block's base64 data, or "", and the text in it if it is not binary."""
    key = "blob" if "blob" in block else "data"
    labelled = "mimeType" in block or "media_type" in block or (key == "blob" and "uri" in block)
    if not labelled or not isinstance(block.get(key), str):
        return "", None
    try:
        data = a2b_base64(block[key], strict_mode=True)
    except ValueError:
        return "", None
    try:
        return key, data.decode()
    except UnicodeDecodeError:
        if str(block.get("mimeType")).startswith("text/"):
            return key, data.decode(errors="surrogateescape")
        return key, None


def without_metadata(value: Json, *, always: bool) -> Json:
    """A copy in which each picture is only its pixels.

    Without `always`, a picture in which no metadata is seen keeps its bytes.
    """

    def stripped(block: JsonObject, key: str) -> JsonObject:
        try:
            # As leniently as a reader would: in lines, without padding, or as a data: URI.
            picture = _pixels(a2b_base64(block[key].rpartition(",")[2] + "=="), always)
        except ValueError:
            return block
        if picture is None:
            return block
        data, mime = picture
        return block | {key: b2a_base64(data, newline=False).decode(), "mimeType": mime}

    return _mapped(value, stripped)


def without_media(value: Json) -> tuple[Json, int]:
    """A copy with only the size of each binary payload, and how many of them are pictures."""
    pictures = 0

    def described(block: JsonObject, key: str) -> JsonObject:
        nonlocal pictures
        if payload(block) != (key, None):
            return block
        pictures += str(block.get("mimeType") or block.get("media_type")).startswith("image/")
        return block | {key: f"({len(block[key]) * 3 // 4:,} bytes)"}

    return _mapped(value, described), pictures


def _mapped(value: Json, change: Callable[[JsonObject, str], JsonObject]) -> Json:
    """With `change(block, key)` applied to each block of base64, wherever it is."""
    try:
        if isinstance(value, list):
            return [_mapped(it, change) if isinstance(it, dict | list) else it for it in value]
        if not isinstance(value, dict):
            return value
        key = "blob" if "blob" in value else "data"
        is_media = value.get("type") == "image" or value.keys() & {"mimeType", "media_type", "uri"}
        if is_media and isinstance(value.get(key), str):
            return change(value, key)
        return {
            k: _mapped(it, change) if isinstance(it, dict | list) else it for k, it in value.items()
        }
    except RecursionError:
        raise Stopped("It is nested too deeply to be checked, so it was held back.") from None


def _pixels(data: bytes, always: bool) -> tuple[bytes, str] | None:
    """The picture drawn afresh, and its type. None if it is no picture, or needs no change."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
        if picture.width * picture.height > _MOST_PIXELS:
            raise ValueError
        # Text that follows a PNG's pixels is only seen once they are read.
        picture.load()
        if not always and picture.format != "TIFF" and picture.info.keys() <= _HARMLESS:
            return None
        kind = "JPEG" if picture.format in ("JPEG", "MPO") else "PNG"
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        upright = (ImageOps.exif_transpose(picture) or picture).convert(mode)
        bare = Image.frombytes(mode, upright.size, upright.tobytes())
        bare.save(buffer := io.BytesIO(), kind, quality=90, compress_level=3)
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        if always:
            raise Stopped("It holds a picture whose metadata cannot be taken out.") from None
        return None
    return buffer.getvalue(), f"image/{kind.lower()}"
