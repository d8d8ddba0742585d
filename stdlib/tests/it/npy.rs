//! `.npy` files: what is written, what is read, and what a bad file or a failed write leaves.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::files::workplace;

fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{header:117}\n").as_bytes(), data].concat()
}

#[test]
fn a_transposed_array_keeps_its_order() {
    let (mut prompt, _directory, path) = workplace("data.npy");
    assert_eq!(prompt.enter("save(path[:-4], array([[1, 2], [3, -4]], int16).T)"), "");
    assert_eq!(fs::read(path).unwrap(), file("'<i2'", "True", "(2, 2)", &[1, 0, 2, 0, 3, 0, 252, 255]));
}

#[test]
fn every_dtype_and_rank_comes_back() {
    let (mut prompt, _directory, _) = workplace("data.npy");
    for dtype in frit_gpu::DType::ALL {
        for made in ["arange(6).reshape(2, 3)", "array(1)", "zeros((0, 2))"] {
            prompt.run(&format!("a = {made}.astype('{dtype}')\nsave(path, a)"));
            assert_eq!(prompt.enter("load(path)"), prompt.enter("a"), "{made} of {dtype}");
        }
    }
}

#[test]
fn other_byte_orders_and_layouts_are_read() {
    let (mut prompt, _directory, path) = workplace("data.npy");
    for (bytes, expected) in [
        (file("'>i2'", "True", "(2, 3)", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 1, 0]), "[[1, 3, 5], [2, 4, 256]]"),
        (file("'>c8'", "False", "(1,)", &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]), "[(1-2j)]"),
        (file("\"|b1\"", "False", "(2,)", &[0, 7]), "[False, True]"),
        (file("'>U2'", "False", "(2,)", b"\0\0\0a\0\0\0\0\0\0\0b\0\0\0\xe9"), "['a', 'bé']"),
        (file("'?'", "False", "(1,)", &[1]), "[True]"),
        (file("'>d'", "False", "(1,)", &1.5_f64.to_be_bytes()), "[1.5]"),
        (file("'int16'", "False", "()", &[1, 1]), "257"),
        (b"\x93NUMPY\x01\x00\x31\x00{'shape':(1,),'descr':'b','fortran_order':False} \xff".to_vec(), "[-1]"),
        (b"\x93NUMPY\x01\x00\x33\x00{'shape':(1,),'descr':'B','fortran_order':False}\n  \xff".to_vec(), "[255]"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(prompt.enter("load(path).tolist()"), expected);
    }
}

#[test]
fn a_bad_file_is_an_error_that_names_it() {
    let (mut prompt, _directory, path) = workplace("data.npy");
    let whole = file("'<f8'", "False", "(2,)", &[0; 16]);
    let cuts = (0..whole.len()).step_by(3).map(|length| (whole[..length].to_vec(), "the file"));
    for (bytes, says) in cuts.chain([
        (file("'<f8'", "False", "(1000000000000,)", &[]), "cut short"),
        (file("'<f8'", "False", "(99999999999, 99999999999)", &[]), "too big"),
        (file("'<f8'", "False", "(-1,)", &[]), "damaged"),
        ([&whole[..100], b" ", &whole[100..]].concat(), "damaged"),
        (file("'|O'", "False", "(1,)", &[0x80; 8]), "pickled"),
        (file("'|V2'", "False", "(1,)", &[0; 2]), "'|V2'"),
        (file("'|S3'", "False", "(1,)", &[0; 3]), "'|S3'"),
        (file("'<U1'", "False", "(1,)", &[0xff; 4]), "not Unicode"),
        (file("[('x', '<f8')]", "False", "(1,)", &[0; 8]), "records"),
        (b"1,2,3\n4,5,6\n".to_vec(), "not in the .npy format"),
    ]) {
        fs::write(&path, bytes).unwrap();
        let error = prompt.enter("load(path)");
        assert!(error.contains(says) && error.contains("data.npy'"), "{error}");
    }
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let (mut prompt, directory, path) = workplace("data.npy");
    prompt.run("save(path, arange(3))");
    let before = fs::read(&path).unwrap();
    assert!(prompt.enter("save(path, arange(10**15) * 2)").starts_with("MemoryError"));
    assert_eq!(fs::read(&path).unwrap(), before);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    let error = prompt.enter("save(path[:-8] + 'absent/x.npy', 1)");
    assert!(error.starts_with("FileNotFoundError") && error.contains("absent/x.npy'"), "{error}");
}

#[test]
fn a_write_follows_a_link_and_keeps_permissions() {
    let (mut prompt, directory, path) = workplace("data.npy");
    let real = directory.path().join("real.npy");
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, &path).unwrap();
    assert_eq!(prompt.enter("save(path, [5])\nload(path)"), "array([5])");
    assert!(path.is_symlink());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    fs::remove_file(&real).unwrap();
    prompt.run("save(path, [5])");
    assert!(path.is_symlink() && real.is_file());
}

#[test]
fn a_write_keeps_hard_links_and_the_owner() {
    let (mut prompt, directory, path) = workplace("data.npy");
    prompt.run("save(path, arange(3))");
    // Only root may give a file away.
    _ = std::os::unix::fs::chown(&path, Some(1234), Some(4321));
    let owner = || fs::metadata(&path).map(|facts| (facts.uid(), facts.gid())).unwrap();
    let (before, twin) = (owner(), directory.path().join("twin.npy"));
    prompt.run("save(path, arange(4))");
    assert_eq!(owner(), before);
    fs::hard_link(&path, &twin).unwrap();
    for length in [1000, 2] {
        assert_eq!(prompt.enter(&format!("save(path, arange({length}))\nlen(load(path))")), length.to_string());
        assert_eq!(fs::read(&twin).unwrap(), fs::read(&path).unwrap());
        assert_eq!(fs::metadata(&twin).unwrap().len(), 128 + 8 * length);
    }
    assert!(prompt.enter("save(path, arange(10**15) * 2)").starts_with("MemoryError"));
    assert_eq!(prompt.enter("load(path)"), "array([0, 1])");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
}

#[test]
fn a_file_in_a_read_only_folder_is_written() {
    let (mut prompt, directory, _) = workplace("data.npy");
    prompt.run("save(path, [1])");
    let set_mode = |mode| fs::set_permissions(&directory, fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o555);
    let result = prompt.enter("save(path, [2])\nload(path)");
    set_mode(0o755);
    assert_eq!(result, "array([2])");
}

#[test]
fn a_member_that_the_directory_misnames_is_an_error() {
    let (mut prompt, directory, _) = workplace("data.npy");
    prompt.run("path = path[:-1] + 'z'\nsavez(path, x=[1], y=[2])");
    let path = directory.path().join("data.npz");
    let mut bytes = fs::read(&path).unwrap();
    let name = bytes.windows(5).rposition(|text| text == b"y.npy").unwrap();
    bytes[name] = b'x';
    fs::write(&path, bytes).unwrap();
    assert!(prompt.enter("load(path)['x']").contains("damaged"));
}
