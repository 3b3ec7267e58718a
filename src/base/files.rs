//! Reading text as people save it, and replacing files so that a crash leaves the old or the new one.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

const MODEST_BYTES: u64 = 4 << 20;

/// Who may read a file that does not exist yet. An existing file keeps its mode.
#[derive(Clone, Copy)]
pub enum Access {
    Private = 0o600,
    Ordinary = 0o666,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// With `\n` line ends and no byte-order mark.
pub fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// In a file, unlike in a program's output, a lone CR ends a line too.
pub fn text_of_file(bytes: &[u8]) -> String {
    text_of(bytes).replace('\r', "\n")
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    Ok(read(path)?.as_deref().map(text_of_file))
}

/// For what a person or a stranger's repository has put there, which could be a link to a device.
pub fn read_modest(path: &Path) -> Result<Option<String>> {
    let is_modest = path.metadata().map_or(true, |file| file.is_file() && file.len() <= MODEST_BYTES);
    ensure!(is_modest, "{} is not a file of at most {} MiB", path.display(), MODEST_BYTES >> 20);
    read_text(path)
}

/// For a file that is to be written again, which would lose what could not be decoded.
pub fn read_to_change(path: &Path) -> Result<Option<String>> {
    let bytes = read(path)?;
    let is_garbled = bytes.as_ref().is_some_and(|bytes| encoding_rs::UTF_8.decode(bytes).2);
    ensure!(
        !is_garbled,
        "{} is damaged or in another encoding, and is left as it is; save it as UTF-8",
        path.display()
    );
    Ok(bytes.as_deref().map(text_of_file))
}

/// `None` for a missing or empty file.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = read_text(path)?.filter(|text| !text.trim().is_empty());
    text.as_deref().map(serde_json::from_str).transpose().with_context(|| format!("{} is damaged", path.display()))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    replace(path, serde_json::to_string_pretty(value)?, Access::Private)
}

/// Writes through a sibling file and a rename. A symbolic link stays a link.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, access: Access) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let temporary = temporary_sibling(&target);
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(access as u32).open(&temporary)?;
        if let Ok(old) = target.metadata() {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(content.as_ref())?;
        file.sync_data()?;
        fs::rename(&temporary, &target)
    };
    write().inspect_err(|_| _ = fs::remove_file(&temporary)).with_context(|| format!("cannot write {}", path.display()))
}

pub fn temporary_sibling(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{}.tmp", super::random_hex(6)))
}

/// Removes the siblings that killed writers left in `dir`, down to `depth`. Each is a copy of what may be private.
pub fn remove_abandoned(dir: &Path, depth: usize) {
    const SLOWEST_WRITE: Duration = Duration::from_secs(60);
    let is_random = |part: &str| part.len() == 12 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_sibling =
        |name: &str| name.strip_suffix(".tmp").and_then(|it| it.rsplit_once('.')).is_some_and(|it| is_random(it.1));
    let is_old = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok().map(|age| age > SLOWEST_WRITE);
    let walk = ignore::WalkBuilder::new(dir).standard_filters(false).hidden(true).max_depth(Some(depth)).build();
    for entry in walk.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_sibling)) {
        if is_old(entry.path()) == Some(true) {
            _ = fs::remove_file(entry.path());
        }
    }
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// A folder in `dir` that goes with the value. Those that killed processes left there go now.
pub fn scratch_in(dir: &Path) -> Result<tempfile::TempDir> {
    create_private_dir(dir)?;
    let is_left = |name: &String| {
        name.split('-').next().and_then(|pid| pid.parse().ok()).is_some_and(|pid| !super::lock::is_alive(pid))
    };
    stems(dir, "").into_iter().filter(is_left).for_each(|name| _ = fs::remove_dir_all(dir.join(name)));
    let made = tempfile::Builder::new().prefix(&format!("{}-", std::process::id())).tempdir_in(dir);
    made.with_context(|| format!("cannot write in {}", dir.display()))
}

/// For a link at the relative `path` in a folder, wherever that is put, given that this holds for its other links too.
pub fn link_stays_inside(path: &Path, target: &Path) -> bool {
    let parts = || target.components().filter(|part| *part != Component::CurDir);
    let up = parts().take_while(|part| *part == Component::ParentDir).count();
    // A later `..` could climb from wherever another link has led.
    up < path.components().count() && parts().skip(up).all(|part| matches!(part, Component::Normal(_)))
}

/// The names in `dir` that end in `suffix`, without it, sorted. A missing folder is empty.
pub fn stems(dir: &Path, suffix: &str) -> Vec<String> {
    let names =
        fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut stems: Vec<_> = names
        .filter(|name| !name.starts_with('.'))
        .filter_map(|name| name.strip_suffix(suffix).map(String::from))
        .collect();
    stems.sort();
    stems
}

/// The size and the time of each file that exists, to tell later whether one has changed.
pub fn stamps(paths: &[PathBuf]) -> Vec<Option<(u64, SystemTime)>> {
    paths.iter().map(|path| path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok()).collect()
}

/// Reads files that an editor may be saving. A save can begin by emptying its file, which must not pass for what the
/// person wrote, so `read` is repeated until they hold still. A file that stays empty for two seconds is meant so.
pub fn between_saves<T>(paths: &[PathBuf], read: impl Fn() -> T) -> T {
    const SLOWEST_SAVE: Duration = Duration::from_secs(2);
    let is_just_emptied =
        |(size, time): &(u64, SystemTime)| *size == 0 && time.elapsed().is_ok_and(|age| age < SLOWEST_SAVE);
    let began = Instant::now();
    loop {
        let (before, found) = (stamps(paths), read());
        if (before == stamps(paths) && !before.iter().flatten().any(is_just_emptied)) || began.elapsed() > SLOWEST_SAVE
        {
            return found;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn replacing_keeps_the_link_and_the_mode() {
        let dir = tempfile::tempdir().unwrap();
        let (real, link) = (dir.path().join("real"), dir.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        replace(&link, "new", Access::Private).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }

    #[test]
    fn every_line_end_reads_alike() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}a\r\nb\rc\n").unwrap();
        for read in [read_text, read_modest, read_to_change] {
            assert_eq!(read(file.path()).unwrap().unwrap(), "a\nb\nc\n");
        }
    }

    #[test]
    fn a_huge_file_and_a_device_are_not_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MODEST_BYTES + 1).unwrap();
        for path in [file.path(), Path::new("/dev/zero")] {
            assert!(read_modest(path).unwrap_err().to_string().contains("at most 4 MiB"));
        }
    }
}
