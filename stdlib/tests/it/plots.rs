//! What a figure shows, and what is refused.

use crate::Prompt;

fn svg(program: &str) -> String {
    String::from_utf8(saved(program, "svg")).unwrap()
}

fn saved(program: &str, format: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("figure").with_extension(format);
    assert_eq!(Prompt::new().enter(&format!("{program}\nplt.savefig('{}')", path.display())), "");
    std::fs::read(path).unwrap()
}

/// The texts of a picture, in the order in which they are drawn.
fn texts(program: &str) -> Vec<String> {
    svg(program).split("aria-label=\"").skip(1).filter_map(|rest| rest.split('"').next()).map(str::to_owned).collect()
}

/// A figure's pixels.
struct Picture {
    width: usize,
    bytes: Vec<u8>,
    density: u32,
}

impl Picture {
    fn of(program: &str) -> Picture {
        let mut reader = png::Decoder::new(std::io::Cursor::new(saved(program, "png"))).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut bytes).unwrap();
        Picture { width: reader.info().width as usize, bytes, density: reader.info().pixel_dims.unwrap().xppu }
    }

    /// The least and greatest column, and row, of each run of columns in which a colour occurs.
    fn patches(&self, colour: [u8; 3]) -> Vec<[usize; 4]> {
        let pixels = self.bytes.chunks(4).enumerate().filter(|(_, pixel)| pixel[..3] == colour);
        let mut places: Vec<_> = pixels.map(|(at, _)| (at % self.width, at / self.width)).collect();
        places.sort_unstable();
        let around = |run: &[(usize, usize)]| {
            let rows = || run.iter().map(|place| place.1);
            [run[0].0, run[run.len() - 1].0, rows().min().unwrap(), rows().max().unwrap()]
        };
        places.chunk_by(|a, b| b.0 - a.0 <= 1).map(around).collect()
    }
}

const RED: [u8; 3] = [255, 0, 0];
const BLUE: [u8; 3] = [0, 0, 255];

#[test]
fn a_label_stays_text() {
    let picture = svg("plt.plot([1, 2])\nplt.title('<script>\"a\" & b')");
    assert!(picture.contains("&lt;script&gt;&quot;a&quot; &amp; b") && !picture.contains("<script"));
    let text = Prompt::new().enter("plt.plot([1, 2])\nplt.title('a\\x1b[2Jb')\nplt.show()");
    assert!(text.contains("a [2Jb") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_later_write_does_not_change_the_figure() {
    assert_eq!(svg("y = arange(5.0)\nplt.plot(y)\ny[2] = 9"), svg("plt.plot(arange(5.0))"));
}

#[test]
fn a_lone_spike_survives_the_reduction() {
    let text = Prompt::new().enter("y = zeros(100000)\ny[50123] = 1\nplt.plot(y)\nplt.show()");
    let inked = |line: &str| line.chars().filter(|c| ('\u{2801}'..='\u{28ff}').contains(c)).count();
    assert!(text.lines().filter(|line| inked(line) == 1).count() > 15, "{text}");
}

#[test]
fn limits_set_later_see_all_of_the_data() {
    let view = "plt.xlim(500, 510)\nplt.ylim(0, 7)";
    let part = format!("x = arange(499, 512)\nplt.plot(x, x % 7)\n{view}");
    assert_eq!(svg(&format!("plt.plot(arange(100000) % 7)\n{view}")), svg(&part));
}

#[test]
fn what_frit_lacks_is_an_error_that_says_so() {
    for (call, says) in [
        ("plot([1], scalex=False)", "lacks the keyword 'scalex'"),
        ("title(r'$\\sgima_y$')", "Unknown symbol: \\sgima"),
        ("title('$\\bar{x}$')", "write r before the string"),
        ("xlabel(r'$x^{2$')", "cannot be set"),
        ("rcParams['fnot.size'] = 9", "not a valid rc parameter"),
        ("rcParams['font.size'] = -1", "not negative"),
        ("contour(eye(3), [2, 1])", "must be increasing"),
        ("contourf(ones(3))", "takes a matrix"),
        ("pcolormesh([0, 1], [0, 1], eye(3))", "Dimensions of C"),
        ("quiver([0, 1], [0, 1], [1, 2, 3], [1, 2, 3])", "2 arrow positions, but 3 values"),
        ("plot([1, 2])[0].set_ydata([1]); plt.show()", "same first dimension"),
        ("scatter([1], [1], c=[1]).set_offsets(eye(2)); plt.show()", "2 points, but 1 values"),
        ("clim(0, 1)", "first define an image"),
        ("pause(inf)", "must be finite"),
        ("plot([1], 'rq')", "not a valid format string"),
        ("plot([1, 2], [1])", "same first dimension"),
        ("plot([1], color='redd')", "not a valid value for color"),
        ("imshow(eye(2), cmap='viridi')", "did you mean 'viridis'"),
        ("xscale('symlog')", "frit lacks scale='symlog'"),
        ("figure().savefig('a.pdf')", "lacks the picture format 'pdf'"),
        ("figure(figsize=(1e4, 1e4)).savefig('a.png')", "out of range"),
    ] {
        let error = Prompt::new().enter(&format!("plt.{call}"));
        assert!(error.contains(says), "{call}: {error}");
    }
}

#[test]
fn a_band_is_broken_where_it_has_no_value() {
    for (length, gap) in [(50, "y[20:30] = nan"), (50, "x[20:30] = nan"), (50_000, "y[20000:30000] = inf")] {
        let program = format!("x, y = arange({length}.0), ones({length})\n{gap}\nplt.fill_between(x, y, color='r')");
        assert_eq!(Picture::of(&program).patches(RED).len(), 2, "{gap}");
    }
    let chosen = "x = arange(50)\nplt.fill_between(x, 1, where=x % 20 < 9, color='r')";
    assert_eq!(Picture::of(chosen).patches(RED).len(), 3);
}

#[test]
fn labels_go_to_lines_before_error_bars_and_bars() {
    let draw = |[error, bar, line]: [&str; 3]| {
        format!(
            "plt.errorbar([1], [1], 1, label={error})\nplt.bar([1], [1], label={bar})\nplt.plot([1, 2], label={line})"
        )
    };
    let given = svg(&format!("{}\nplt.legend(['a', 'b', 'c'])", draw(["None"; 3])));
    assert_eq!(given, svg(&format!("{}\nplt.legend()", draw(["'b'", "'c'", "'a'"]))));
}

#[test]
fn each_colour_bar_stays_and_takes_room_from_all_its_axes() {
    let two =
        texts("plt.colorbar(plt.imshow(eye(2)), label='one')\nplt.colorbar(plt.scatter([0], [0], c=[5]), label='two')");
    assert!(two.contains(&"one".into()) && two.contains(&"two".into()), "{two:?}");
    let shared = "fig, axs = plt.subplots(1, 3)\nfor ax in axs: ax.axvspan(0, 1, color='r'); ax.axis('off')\n\
                  fig.colorbar(axs[0].scatter([0.5], [0], c=[1]), ax=axs)";
    let widths: Vec<_> = Picture::of(shared).patches(RED).iter().map(|patch| patch[1] - patch[0]).collect();
    assert!(widths.len() == 3 && widths.iter().all(|width| width.abs_diff(widths[0]) < 3), "{widths:?}");
}

#[test]
fn equal_units_widen_the_limits_and_keep_the_frame() {
    let picture = Picture::of("plt.bar([0], [1], 10, color='r')\nplt.axvspan(6, 7, color='b')\nplt.axis('equal')");
    let ([left, right, top, bottom], across) = (picture.patches(RED)[0], picture.patches(BLUE)[0]);
    assert!((right - left).abs_diff(10 * (bottom - top)) <= 15 && across[3] - across[2] > 400, "{across:?}");
}

#[test]
fn long_titles_and_labels_stay_in_the_picture() {
    for call in ["title", "suptitle", "xlabel", "ylabel"] {
        let picture = Picture::of(&format!("plt.gca()\nplt.{call}('I IIII ' * 40, color='r', fontsize=20)"));
        let is_inside = |patch: &[usize; 4]| patch[0] > 1 && patch[1] < 638 && patch[2] > 1 && patch[3] < 478;
        assert!(!picture.patches(RED).is_empty() && picture.patches(RED).iter().all(is_inside), "{call}");
    }
    assert!(Prompt::new().enter("plt.plot([1])\nplt.title('word ' * 30 + 'END')\nplt.show()").contains("END"));
}

#[test]
fn ticks_share_an_offset_unless_told_not_to() {
    let plot = "plt.plot([1.0000001, 1.0000005])";
    assert!(texts(plot).contains(&"1e−7+1".into()));
    assert!(Prompt::new().enter(&format!("{plot}\nplt.show()")).contains("1e−7+1"));
    assert!(texts(&format!("{plot}\nplt.ticklabel_format(useOffset=False)")).contains(&"1.00000030".into()));
}

#[test]
fn a_png_records_its_dpi() {
    assert_eq!(Picture::of("plt.figure(figsize=(1, 1), dpi=254).gca()").density, 10_000);
}

#[test]
fn a_field_is_drawn_where_its_values_are() {
    // Each of these is red exactly where the bar is, however fine its grid.
    let view = "plt.axis([0, 10, 0, 10])";
    let [expected] = Picture::of(&format!("plt.bar([3], [3], 4, 2, align='edge', color='r')\n{view}")).patches(RED)[..]
    else {
        panic!()
    };
    let grid = |n: usize| {
        format!(
            "X, Y = meshgrid(linspace(0, 10, {n}), linspace(10, 0, {n}))\n\
             Z = maximum(abs(X - 5) / 2, abs(Y - 3.5) / 1.5)"
        )
    };
    let mesh = "plt.pcolormesh(X, Y, Z < 1, cmap='bwr')";
    for field in [
        "plt.pcolormesh([3, 7, 8], [2, 5], [[1, 0]], cmap='bwr')".to_owned(),
        format!("{}\n{mesh}", grid(1201)),
        format!("{}\nX, Y, Z = X.T, Y.T, Z.T\n{mesh}", grid(1201)),
        format!("{}\nX = X + 1e-9 * Y\n{mesh}", grid(1201)),
        format!("{}\nplt.contourf(X, Y, Z, [0, 1], colors='r')", grid(21)),
        format!("{}\nplt.contourf(X, Y, Z, [0, 1], colors='r')", grid(901)),
        format!("{}\nplt.contour(X, Y, Z, [1], colors='r', linewidths=2)", grid(101)),
        "plt.hist2d([4, 5, 9], [3, 3, 9], [[3, 7, 10], [2, 5, 10]], cmap='bwr')".to_owned(),
    ] {
        let patches = Picture::of(&format!("{field}\n{view}")).patches(RED);
        assert!(
            patches.len() == 1 && (0..4).all(|k| patches[0][k].abs_diff(expected[k]) <= 3),
            "{field}: {patches:?} for {expected:?}"
        );
    }
}

#[test]
fn an_arrow_in_data_units_reaches_its_point() {
    let red = |draw: &str| Picture::of(&format!("plt.{draw}\nplt.axis([0, 10, 10, 0])")).patches(RED)[0];
    let line = red("plot([2, 8], [1, 6], 'r', lw=2)");
    for arrow in [
        "quiver(2, 1, 12, 10, angles='xy', scale_units='xy', scale=2, color='r', width=0.004)",
        "annotate('', (8, 6), (2, 1), arrowprops={'color': 'r', 'width': 2})",
    ] {
        assert!(red(arrow).iter().zip(line).all(|(edge, wanted)| edge.abs_diff(wanted) <= 3), "{arrow}");
    }
}

#[test]
fn a_twin_has_its_own_scale_in_the_same_frame() {
    let mut prompt = Prompt::new();
    prompt.run("a = plt.gca(); a.plot([0, 1], [0, 1]); b = a.twinx(); b.plot([0, 20], [0, 1000])");
    assert_eq!(
        prompt.enter("a.get_xlim(), a.get_ylim(), b.get_ylim()"),
        "((-1.0, 21.0), (-0.05, 1.05), (-50.0, 1050.0))"
    );
    assert!(prompt.enter("plt.show()").contains("├ 1000"));
}

#[test]
fn new_data_keeps_the_limits_and_the_colours() {
    let mut prompt = Prompt::new();
    prompt.run("(line,) = plt.plot([0, 1]); line.set_data([0, 5], [0, 9]); image = plt.figure().gca().imshow(eye(2))");
    assert_eq!(prompt.enter("line.axes.get_ylim()"), "(-0.05, 1.05)");
    assert_eq!(prompt.enter("image.set_data(7 * eye(3)); image.get_clim()"), "(0.0, 1.0)");
    assert_eq!(prompt.enter("plt.clim(vmax=5); image.get_clim()"), "(0.0, 5.0)");
    let limits = "plt.axis([0, 2, 0, 5])";
    let moved = format!("plt.step([0, 1, 2], [1, 1, 1])[0].set_ydata([1, 4, 2])\n{limits}");
    assert_eq!(svg(&moved), svg(&format!("plt.plot([0, 0, 1, 1, 2], [1, 4, 4, 2, 2])\n{limits}")));
}

#[test]
fn settings_are_the_defaults_of_keywords() {
    let set = "plt.rcParams.update({'figure.figsize': (4, 3), 'axes.titlesize': 20, 'lines.linewidth': 4})\n\
               plt.plot([1, 2])\nplt.title('a')";
    assert_eq!(svg(set), svg("plt.figure(figsize=(4, 3))\nplt.plot([1, 2], lw=4)\nplt.title('a', fontsize=20)"));
    assert_ne!(svg("plt.rc('font', family='serif')\nplt.gca()"), svg("plt.gca()"));
}

#[test]
fn a_cosmetic_setting_gives_one_notice() {
    let mut prompt = Prompt::new();
    let settings = "plt.bar([1], [1], hatch='/'); plt.style.use('bmh'); plt.rcParams['axes.linewidth'] = 2";
    assert_eq!(
        prompt.enter(&format!("for _ in range(3): {settings}; plt.gca().spines['top'].set_visible(False)\n7")),
        "7"
    );
    let notices = prompt.output.take_stderr();
    assert!(notices.lines().count() == 4 && notices.starts_with("note: frit lacks bar(hatch=)"), "{notices}");
}
