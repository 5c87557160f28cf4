//! Plays what `faults.c` has recorded of a daemon onto a disk that keeps only what it must.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const SECTOR_BYTES: usize = 512;

struct Record<'a> {
    kind: u8,
    /// In the data folder. Empty for the folder itself.
    name: &'a str,
    number: usize,
    bytes: &'a [u8],
}

#[derive(Default)]
struct File<'a> {
    synced: Vec<u8>,
    /// Writes and truncations, each with its place on the tape.
    unsynced: Vec<(usize, &'a Record<'a>)>,
}

fn apply(record: &Record<'_>, content: &mut Vec<u8>, mut reaches_the_disk: impl FnMut() -> bool) {
    if record.kind == b't' && reaches_the_disk() {
        content.resize(record.number, 0);
    }
    let (mut at, mut rest) = (record.number, record.bytes);
    while !rest.is_empty() {
        let sector;
        (sector, rest) = rest.split_at(rest.len().min(SECTOR_BYTES - at % SECTOR_BYTES));
        if reaches_the_disk() {
            content.resize(content.len().max(at + sector.len()), 0);
            content[at..][..sector.len()].copy_from_slice(sector);
        }
        at += sector.len();
    }
}

pub struct Tape<'a>(Vec<Record<'a>>);

impl<'a> Tape<'a> {
    pub fn read(mut tape: &'a [u8]) -> Self {
        let mut records = Vec::new();
        while let Some((head, rest)) = tape.split_first_chunk::<32>() {
            let [kind, number, name_len, count] =
                [0, 8, 16, 24].map(|at| usize::from_ne_bytes(*head[at..].first_chunk().unwrap()));
            let Some((own, rest)) = rest.split_at_checked(name_len + count) else {
                break;
            };
            let (path, bytes) = (str::from_utf8(&own[..name_len]).unwrap(), &own[name_len..]);
            let name = path
                .rsplit_once("/data")
                .map(|(_, name)| name.trim_start_matches('/'))
                .or(path.is_empty().then_some(""));
            // SQLite works its index out again, and writes most of it through memory.
            let name = name.filter(|name| {
                name.is_empty() || (name.contains(".db") && !name.ends_with("-shm"))
            });
            records.extend(name.map(|name| Record {
                kind: kind as u8,
                name,
                number,
                bytes,
            }));
            tape = rest;
        }
        Self(records)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Each just after a record of this kind, on a file whose name ends so.
    pub fn moments(&self, kind: u8, ending: &str) -> Vec<usize> {
        let records = (1..).zip(&self.0);
        records
            .filter(|(_, record)| record.kind == kind && record.name.ends_with(ending))
            .map(|(moment, _)| moment)
            .collect()
    }

    pub fn sent(&self, until: usize) -> String {
        let sent = self.0[..until].iter().filter(|record| record.kind == b's');
        sent.map(|record| String::from_utf8_lossy(record.bytes))
            .collect()
    }

    /// `folder` is as it was when the tape began, and becomes what a power cut at `moment` leaves. Each sector and each
    /// change of a name that no fsync has covered is kept with a chance of `kept`.
    pub fn cut(&self, moment: usize, kept: f32, rng: &mut fastrand::Rng, folder: &Path) {
        let (mut files, mut names, mut syncs) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for entry in std::fs::read_dir(folder).unwrap().flatten() {
            names.insert(entry.file_name().into_string().unwrap(), files.len());
            files.push(File {
                synced: std::fs::read(entry.path()).unwrap(),
                unsynced: Vec::new(),
            });
        }
        let (at_first, mut synced_names) = (names.clone(), names.clone());
        for (place, record) in self.0[..moment].iter().enumerate() {
            match record.kind {
                b'w' | b't' => {
                    let file = *names.entry(record.name.into()).or_insert_with(|| {
                        files.push(File::default());
                        files.len() - 1
                    });
                    files[file].unsynced.push((place, record));
                }
                b'u' => _ = names.remove(record.name),
                b'r' => {
                    let (to, file) = (
                        str::from_utf8(record.bytes)
                            .unwrap()
                            .rsplit('/')
                            .next()
                            .unwrap(),
                        names.remove(record.name),
                    );
                    names.extend(file.map(|file| (to.into(), file)));
                }
                // An fsync covers what was written before it began, once it has ended.
                b'b' => _ = syncs.insert(record.number, (place, names.clone())),
                b'e' if record.name.is_empty() => synced_names = syncs[&record.number].1.clone(),
                b'e' => {
                    let Some(File { synced, unsynced }) =
                        names.get(record.name).map(|file| &mut files[*file])
                    else {
                        continue;
                    };
                    unsynced
                        .extract_if(.., |(place, _)| *place < syncs[&record.number].0)
                        .for_each(|(_, write)| apply(write, synced, || true));
                }
                _ => {}
            }
        }
        for name in BTreeSet::from_iter(
            [&at_first, &synced_names, &names]
                .into_iter()
                .flat_map(BTreeMap::keys),
        ) {
            std::fs::remove_file(folder.join(name)).ok();
            if let Some(file) = if rng.f32() < kept {
                &names
            } else {
                &synced_names
            }
            .get(name)
            {
                let mut content = files[*file].synced.clone();
                files[*file]
                    .unsynced
                    .iter()
                    .for_each(|(_, write)| apply(write, &mut content, || rng.f32() < kept));
                std::fs::write(folder.join(name), content).unwrap();
            }
        }
    }
}
