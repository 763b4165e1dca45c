"""One photograph, saved in every way that screening accepts."""

import io
import subprocess

import cv2
import numpy as np
from PIL import Image
from pydicom.pixels import convert_color_space
from pydicom.uid import JPEG2000Lossless

from tests.dicom_files import replace_pixels, write_dicom


def _pillow(suffix, mode="RGB", **options):
    def save(rgb, stem, program):
        Image.fromarray(rgb).convert(mode).save(path := stem.with_suffix(suffix), **options)
        return path

    return save


def _deep(suffix, factor):
    def save(rgb, stem, program):
        cv2.imwrite(path := stem.with_suffix(suffix), rgb[..., ::-1].astype(np.uint16) * factor)
        return path

    return save


def _rotated(rgb, stem, program):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(path := stem.with_suffix(".jpg"), exif=exif, quality=95)
    return path


def _transparent_surround(rgb, stem, program):
    outside = rgb.max(axis=2) < 8
    rgba = np.dstack([rgb, np.full(outside.shape, 255, np.uint8)])
    rgba[outside] = (0, 200, 90, 0)
    Image.fromarray(rgba).save(path := stem.with_suffix(".png"), compress_level=1)
    return path


def _dicom(rgb, stem, program):
    return write_dicom(stem.with_suffix(".dcm"), rgb)


def _dicom_ybr(rgb, stem, program):
    ybr = convert_color_space(rgb, "RGB", "YBR_FULL")
    return write_dicom(stem.with_suffix(".dcm"), ybr, "YBR_FULL")


def _dicom_12_bit(rgb, stem, program):
    return write_dicom(stem.with_suffix(".dcm"), rgb.astype(np.uint16) * 16, bits=12)


def _transcoded(tool, *options, raw=_dicom):
    def save(rgb, stem, program):
        source, path = raw(rgb, stem, program), stem.with_suffix("")
        subprocess.run([program(tool), *options, source, path], check=True)
        source.unlink()
        return path

    return save


def _dicom_jpeg_2000(rgb, stem, program):
    Image.fromarray(rgb).save(stream := io.BytesIO(), "JPEG2000", mct=1, no_jp2=True)
    path = _dicom(rgb, stem, program)
    return replace_pixels(
        path, stream.getvalue(), JPEG2000Lossless, PhotometricInterpretation="YBR_RCT"
    )


FORMATS = {
    "png": _pillow(".png", compress_level=1),
    "jpeg": _pillow(".jpg", quality=95),
    "progressive_jpeg": _pillow(".jpg", quality=95, progressive=True),
    "cmyk_jpeg": _pillow(".jpg", "CMYK", quality=95),
    "cmyk_tiff": _pillow(".tif", "CMYK"),
    "tiff": _pillow(".tif"),
    "bmp": _pillow(".bmp"),
    "webp": _pillow(".webp", quality=95, method=0),
    "png_16_bit": _deep(".png", 257),
    "tiff_12_in_16_bit": _deep(".tif", 16),
    "exif_rotated": _rotated,
    "alpha": _transparent_surround,
    "dicom_raw": _dicom,
    "dicom_ybr": _dicom_ybr,
    "dicom_12_bit": _dicom_12_bit,
    "dicom_implicit": _transcoded("dcmconv", "+ti"),
    "dicom_jpeg": _transcoded("dcmcjpeg", "+eb", "+q", "95"),
    "dicom_jpeg_rgb": _transcoded("dcmcjpeg", "+eb", "+q", "95", "+cr"),
    "dicom_lossless_jpeg": _transcoded("dcmcjpeg", "+e1"),
    "dicom_lossless_jpeg_12_bit": _transcoded("dcmcjpeg", "+e1", raw=_dicom_12_bit),
    "dicom_lossless_jpeg_ybr": _transcoded("dcmcjpeg", "+e1", raw=_dicom_ybr),
    "dicom_jpeg_ls": _transcoded("dcmcjpls"),
    "dicom_rle": _transcoded("dcmcrle"),
    "dicom_jpeg_2000": _dicom_jpeg_2000,
}
