#include <libexif/exif-data.h>
#include <spng.h>
#include <turbojpeg.h>

#include "data/media/picture.h"
#include "support/file_format.h"
#include "support/text.h"

namespace circlet {
namespace {

Tensor room_for_pixels(int64_t rows, int64_t columns, int64_t channels) {
  constexpr int64_t max_pixels = 1 << 27;
  require(rows > 0 && columns > 0, "the picture is damaged: it has no size");
  require(rows * columns <= max_pixels, "the picture has {} x {} pixels, and the limit is {}", columns, rows,
          max_pixels);
  return {DType::U8, {rows, columns, channels}};
}

/// `bytes` is a JPEG file, or EXIF's own block.
int orientation_in(std::string_view bytes) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

/// JPEG stores each ink inverted.
Tensor colours_of(const Tensor& inks) {
  Tensor colours = room_for_pixels(inks.extents()[0], inks.extents()[1], 3);
  const std::span<const uint8_t> from = inks.as<const uint8_t>();
  for (size_t i = 0; uint8_t& colour : colours.as<uint8_t>()) {
    colour = from[i / 3 * 4 + i % 3] * from[i / 3 * 4 + 3] / UINT8_MAX;
    ++i;
  }
  return colours;
}

Picture decode_jpeg(std::span<const std::byte> file) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Cameras often deviate from the standard in ways that lose no pixel.
    const std::string_view cause = tjGetErrorStr2(decoder.get());
    const bool loses_pixels =
        cause.starts_with("Premature") || (cause.starts_with("Corrupt") && cause.find("extraneous") == cause.npos);
    require(tjGetErrorCode(decoder.get()) == TJERR_WARNING && !loses_pixels, "the picture is damaged: {}", cause);
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  int columns = 0, rows = 0, subsampling = 0, space = 0;
  check(tjDecompressHeader3(decoder.get(), bytes, file.size(), &columns, &rows, &subsampling, &space));
  const bool has_inks = space == TJCS_CMYK || space == TJCS_YCCK;
  const Tensor pixels = room_for_pixels(rows, columns, has_inks ? 4 : 3);
  check(tjDecompress2(decoder.get(), bytes, file.size(), pixels.as<uint8_t>().data(), columns, 0, rows,
                      has_inks ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  return {has_inks ? colours_of(pixels) : pixels, orientation_in(as_text(file))};
}

Picture decode_png(std::span<const std::byte> file) {
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> decoder(spng_ctx_new(0), spng_ctx_free);
  const auto check = [](int status) { require(status == 0, "the picture is damaged: {}", spng_strerror(status)); };
  constexpr size_t max_bytes_of_text = 64 << 20;
  spng_ihdr header{};
  check(spng_set_chunk_limits(decoder.get(), max_bytes_of_text, max_bytes_of_text));
  check(spng_set_png_buffer(decoder.get(), file.data(), file.size()));
  check(spng_get_ihdr(decoder.get(), &header));
  const Tensor pixels = room_for_pixels(header.height, header.width, 3);
  check(spng_decode_image(decoder.get(), pixels.bytes().data(), pixels.bytes().size(), SPNG_FMT_RGB8, 0));
  spng_exif exif{};
  if (spng_get_exif(decoder.get(), &exif) != 0) return {pixels};
  return {pixels, orientation_in(std::string("Exif\0\0", 6).append(exif.data, exif.length))};
}

}  // namespace

Picture decode_picture(std::span<const std::byte> file) {
  require_fetched(file);
  if (as_text(file).starts_with("\x89PNG")) return decode_png(file);
  require(as_text(file).starts_with("\xFF\xD8"), "it is neither a JPEG nor a PNG picture");
  return decode_jpeg(file);
}

}  // namespace circlet
