//! Saves a file atomically, while behaving in every other way like a plain `open` and `write`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Writes `bytes` to `path` so that a failure at any point leaves an earlier file there whole.
///
/// It needs the right to write that file, follows symbolic links, and keeps the file's owner,
/// permissions and extended attributes. A new file is written and then renamed. Where that cannot
/// take the old one's place, the old one is overwritten, and restored on an error. Only then can
/// a crash, or a reader at the same moment, find it half written.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Opening the file leaves it to the system to say whether it may be written.
    let mut old = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let target = follow_links(path);
            return finish(file_beside(&target)?, bytes, &target);
        }
        opened => opened?,
    };
    if !old.metadata()?.is_file() {
        // A pipe or device has no contents to keep.
        return old.write_all(bytes);
    }
    match replace(old, bytes, &follow_links(path)) {
        Err(error) if is_irreplaceable(&error) => overwrite(path, bytes),
        outcome => outcome,
    }
}

/// Where `path` leads. Unlike [`fs::canonicalize`], this follows a link to a file yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    /// Opening refuses longer chains, so only a link that has changed since can reach this.
    const MOST_LINKS: usize = 64;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MOST_LINKS).last().expect("the chain starts with the path")
}

fn file_beside(target: &Path) -> io::Result<NamedTempFile> {
    // `make_in` gives the usual permissions, where `tempfile_in` would make the file private.
    let folder = target.parent().unwrap_or(target);
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

fn finish(mut new: NamedTempFile, bytes: &[u8], target: &Path) -> io::Result<()> {
    new.as_file_mut().write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    Ok(())
}

fn replace(old: File, bytes: &[u8], target: &Path) -> io::Result<()> {
    let new = file_beside(target)?;
    #[cfg(unix)]
    copy_identity(&old, new.as_file()).map_err(|_| ErrorKind::Unsupported)?;
    // Windows does not rename over a file that is open.
    drop(old);
    finish(new, bytes, target)
}

/// Whether this is a refusal to put a new file in the old one's place: the folder is read-only,
/// the file is a mount point, or a new file could not be made to pass for it.
fn is_irreplaceable(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | Unsupported)
}

/// Makes `new` the same as `old` in all but its contents, or fails.
#[cfg(unix)]
fn copy_identity(old: &File, new: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;

    let (wanted, found) = (old.metadata()?, new.metadata()?);
    if wanted.nlink() != 1 {
        return Err(io::Error::other("its other names would keep the old contents"));
    }
    if (wanted.uid(), wanted.gid()) != (found.uid(), found.gid()) {
        fchown(new, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    // These hold access control lists too. A file system that has none lists none.
    let names = |file: &File| file.list_xattr().into_iter().flatten();
    for name in names(old).chain(names(new)) {
        match (old.get_xattr(&name)?, new.get_xattr(&name)?) {
            (wanted, found) if wanted == found => {}
            (Some(wanted), _) => new.set_xattr(&name, &wanted)?,
            (None, _) => new.remove_xattr(&name)?,
        }
    }
    new.set_permissions(wanted.permissions())
}

fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (mut file, mut earlier) = (File::options().read(true).write(true).open(path)?, Vec::new());
    file.read_to_end(&mut earlier)?;
    // The file is shortened last, so a full disk cannot take the space of its earlier contents.
    let mut fill = |contents: &[u8]| {
        file.rewind()?;
        file.write_all(contents)?;
        file.set_len(contents.len() as u64)?;
        file.sync_all()
    };
    fill(bytes).inspect_err(|_| drop(fill(&earlier)))
}
