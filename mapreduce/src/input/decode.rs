//! Compression, and the way from a file's bytes to its text.

use std::io::{self, BufReader, Cursor, Read, Write};

use anyhow::bail;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Result;

/// Enough for every signature below.
const HEAD_BYTES: u64 = 263;

/// A kind of compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// `.gz`
    Gzip,
    /// `.deflate`, in zlib's frame
    Deflate,
    /// `.bz2`, the only one that can be split
    Bzip2,
    /// `.zst`
    Zstd,
    /// `.xz`
    Xz,
    /// A container or codec that is known, but not read.
    Unsupported(&'static str),
}

impl Codec {
    /// By the name's suffix, in either letter case.
    pub fn of_name(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "gz" => Self::Gzip,
            "deflate" => Self::Deflate,
            "bz2" => Self::Bzip2,
            "zst" => Self::Zstd,
            "xz" => Self::Xz,
            "snappy" => Self::Unsupported("Snappy"),
            "lz4" => Self::Unsupported("LZ4"),
            "lzo" => Self::Unsupported("LZO"),
            _ => return None,
        })
    }

    /// By its own name, its suffix or its class in Hadoop.
    pub fn named(name: &str) -> Option<Self> {
        let short = name.rsplit('.').next()?.to_ascii_lowercase();
        Some(match short.trim_end_matches("codec") {
            "gzip" | "gz" => Self::Gzip,
            "deflate" | "default" => Self::Deflate,
            "bzip2" | "bz2" => Self::Bzip2,
            "zstd" | "zst" | "zstandard" => Self::Zstd,
            "xz" => Self::Xz,
            _ => return None,
        })
    }

    /// Without the package. It is empty for a codec that Hadoop lacks.
    pub(crate) fn java_class(self) -> &'static str {
        match self {
            Self::Gzip => "GzipCodec",
            Self::Deflate => "DefaultCodec",
            Self::Bzip2 => "BZip2Codec",
            Self::Zstd => "ZStandardCodec",
            Self::Xz | Self::Unsupported(_) => "",
        }
    }

    pub(crate) fn encoder<W: Write + Send + 'static>(self, out: W) -> Result<Box<dyn Encoder<W>>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::write::GzEncoder::new(out, Default::default())),
            Self::Deflate => Box::new(flate2::write::ZlibEncoder::new(out, Default::default())),
            Self::Bzip2 => Box::new(bzip2::write::BzEncoder::new(out, bzip2::Compression::best())),
            Self::Zstd => Box::new(zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?),
            Self::Xz => Box::new(liblzma::write::XzEncoder::new(out, 3)),
            Self::Unsupported(format) => bail!("{format} cannot be written"),
        })
    }

    /// All of `bytes` as one stream.
    pub fn compress(self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut encoder = self.encoder(Vec::new())?;
        encoder.write_all(bytes)?;
        Ok(encoder.finish_stream()?)
    }

    /// By the first bytes, which no text starts with.
    pub fn of_head(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Self::Bzip2,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] => Self::Unsupported("zip"),
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Unsupported("7z"),
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Unsupported("LZ4"),
            [b'S', b'E', b'Q', 6, ..] => Self::Unsupported("SequenceFile"),
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Unsupported("Parquet"),
            [0x78, 0x01 | 0x9c, ..] => Self::Deflate,
            [0x5d, 0, 0, ..] => Self::Unsupported("LZMA"),
            [0x1f, 0x9d, ..] => Self::Unsupported("compress (.Z)"),
            [b'R', b'a', b'r', b'!', 0x1a, ..] => Self::Unsupported("RAR"),
            [b'O', b'b', b'j', 1, ..] => Self::Unsupported("Avro"),
            [.., 0, b'u', b's', b't', b'a', b'r', _] if head.len() == HEAD_BYTES as usize => {
                Self::Unsupported("tar")
            }
            [1..=0xfd, 0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, ..]
            | [0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, ..] => {
                Self::Unsupported("unmarked UTF-16")
            }
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Self::Unsupported("UTF-32"),
            _ => return None,
        })
    }

    /// What its files' names end with, the dot included.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Deflate => ".deflate",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
            Self::Xz => ".xz",
            Self::Unsupported(_) => "",
        }
    }

    /// All members of a file that has several form one stream.
    pub fn decoder<'a>(self, input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
        let input = BufReader::with_capacity(64 << 10, input);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
            Self::Unsupported(format) => {
                bail!("it is {format} data, which is not read as text; convert it first")
            }
        })
    }
}

/// The libraries' encoders, which have no trait in common for ending a stream.
pub(crate) trait Encoder<W>: Write + Send {
    fn finish_stream(self: Box<Self>) -> io::Result<W>;
}

macro_rules! encoders {
    ($($type:ty),*) => {$(
        impl<W: Write + Send> Encoder<W> for $type {
            fn finish_stream(self: Box<Self>) -> io::Result<W> {
                self.finish()
            }
        }
    )*};
}

encoders!(
    flate2::write::GzEncoder<W>,
    flate2::write::ZlibEncoder<W>,
    bzip2::write::BzEncoder<W>,
    zstd::Encoder<'static, W>,
    liblzma::write::XzEncoder<W>
);

/// The first bytes of a stream, by which it is recognized.
pub fn read_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Refuses bytes that are not text, rather than count them as if they were.
pub fn require_text(head: &[u8]) -> Result<()> {
    match Codec::of_head(head) {
        None => Ok(()),
        Some(codec @ Codec::Unsupported(_)) => codec.decoder(io::empty()).map(drop),
        Some(codec) => bail!(
            "it is compressed, but its name does not say so; add {} to the name, or unpack it if it is an archive",
            codec.suffix()
        ),
    }
}

pub fn is_utf16(head: &[u8]) -> bool {
    Encoding::for_bom(head).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// The text of a whole stream. UTF-16 with a byte order mark becomes UTF-8; other bytes pass.
pub fn text<'a>(mut input: impl Read + 'a) -> Result<impl Read + 'a> {
    let head = read_head(&mut input)?;
    require_text(&head)?;
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(Cursor::new(head).chain(input)))
}
