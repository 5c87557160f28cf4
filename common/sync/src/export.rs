//! A file of a hub's batches, for carrying to the cloud by hand: a first line, each sealed batch after its length as a
//! big-endian u32, and a length of zero.

use std::io::{self, Read, Write};

use crate::{Batch, MAX_WIRE_BYTES, WireError};

const FIRST_LINE: &[u8; 15] = b"Hubline events\n";

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("this is not a file from `hubline gateway export` or `salvage --to`")]
    OtherKind,
    #[error("it is cut short; copy it again")]
    CutShort,
    #[error("{0}")]
    Damaged(#[from] WireError),
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for ExportError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof {
            Self::CutShort
        } else {
            Self::Io(error)
        }
    }
}

pub struct ExportWriter<W>(W);

impl<W: Write> ExportWriter<W> {
    pub fn new(mut file: W) -> io::Result<Self> {
        file.write_all(FIRST_LINE).map(|()| Self(file))
    }

    pub fn add(&mut self, batch: Batch) -> io::Result<()> {
        let sealed = batch.seal();
        self.0.write_all(&(sealed.len() as u32).to_be_bytes())?;
        self.0.write_all(&sealed)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(&[0; 4])?;
        self.0.flush()
    }
}

pub struct ExportReader<R>(R);

impl<R: Read> ExportReader<R> {
    pub fn new(mut file: R) -> Result<Self, ExportError> {
        let mut first_line = [0; FIRST_LINE.len()];
        match file.read_exact(&mut first_line).map_err(ExportError::from) {
            Ok(()) if first_line == *FIRST_LINE => Ok(Self(file)),
            Ok(()) | Err(ExportError::CutShort) => Err(ExportError::OtherKind),
            Err(cause) => Err(cause),
        }
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>, ExportError> {
        let mut len = [0; 4];
        self.0.read_exact(&mut len)?;
        let mut sealed = match u32::from_be_bytes(len) as usize {
            0 if self.0.read(&mut [0])? == 0 => return Ok(None),
            len @ 1..=MAX_WIRE_BYTES => vec![0; len],
            _ => return Err(WireError::malformed("a batch of an impossible length").into()),
        };
        self.0.read_exact(&mut sealed)?;
        Ok(Some(Batch::unseal(&sealed)?))
    }
}
