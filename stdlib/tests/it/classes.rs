//! What classes refuse, what the prompt knows of them, and the collection of cycles.

use std::rc::Rc;

use frit_interp::{ErrorKind, Value};

use crate::Prompt;

#[test]
fn a_union_tests_the_instance_and_not_only_its_class() {
    let mut prompt = Prompt::new();
    prompt.run("import typing\n@typing.runtime_checkable\nclass HasX(typing.Protocol): x: int");
    prompt.run("class A: pass\na = A()\na.x = 1");
    assert_eq!(prompt.enter("isinstance(a, int | HasX), isinstance(A(), int | HasX)"), "(True, False)");
}

#[test]
fn what_a_class_cannot_do_is_an_error_that_says_so() {
    for (program, says) in [
        ("class A(metaclass=print): pass", "frit has no metaclasses"),
        ("class A(type): pass", "frit has no metaclasses"),
        ("class A(range): pass", "cannot subclass the built-in class 'range'"),
        ("class A(list, dict): pass", "lay-out conflict"),
        ("class A(ndarray): pass", "cannot subclass the built-in class 'numpy.ndarray'"),
        ("class A(matrix): pass", "cannot subclass the built-in class 'numpy.matrix'"),
        ("class A: pass\nclass B(object, A): pass", "consistent method resolution order"),
        ("class A:\n  def __del__(self): pass", "does not support __del__"),
        ("class A: pass\nA.__array_ufunc__ = print", "does not support __array_ufunc__"),
        ("def f():\n  class A: return", "'return' outside function"),
        ("def f():\n  class A: yield", "'yield' outside function"),
        ("@len\nx = 1", "a decorator needs a 'def' or a 'class'"),
        ("class A:\n  def _init_(self, x): pass\nA(1)", "A() takes no arguments"),
        ("class A:\n  __slots__ = 'x',\nA().y = 1", "only the attributes in its __slots__"),
        ("class A:\n  x = property(len)\nA().x = 1", "property 'x' of 'A' object has no setter"),
        ("class A:\n  def __eq__(a, b): pass\n{A(): 1}", "needs a __hash__ too"),
        ("class A:\n  def __len__(a): return -1\nlen(A())", "should return >= 0"),
        ("class A:\n  def __iter__(a): return [1]\nlist(A())", "returned non-iterator"),
        ("class A:\n  def __repr__(a): pass\nA()", "__repr__ returned non-string"),
        ("class A:\n  def __rmul__(a, b): pass\nones(2) * A()", "__array_ufunc__ = None"),
        ("class A:\n  def __init__(a): a.mass = 1\nA().mas", "did you mean 'mass'"),
        ("class A: pass\nraise A", "must derive from BaseException"),
        ("int.bits = 1", "immutable type 'int'"),
        ("super()", "only in a method"),
        ("class A: pass\nA.__call__ = A()\nA()()", "RecursionError"),
        ("class A: pass\nA.__init__ = staticmethod(A)\nA()", "RecursionError"),
        ("class A:\n  def __getattr__(a, name): return a.other\nA().x", "RecursionError"),
        ("A = object\nfor _ in range(2000):\n  class A(A): pass", "at most 1000 ancestors"),
        ("import scipy.sparse as sp\nA = sp.coo_array(eye(2))\nA.row[0] = 2\nA @ ones(2)", "not below the dimension 2"),
    ] {
        let shown = Prompt::new().enter(program);
        assert!(shown.contains(says), "{program}\ngave {shown}");
    }
}

#[test]
fn an_error_holds_its_exception() {
    let mut prompt = Prompt::new();
    let program = "class Lost(KeyError, OSError): pass\nlost = Lost('x')\nraise lost";
    let mut error = prompt.interp.run_input("input", program).unwrap_err();
    assert_eq!((error.name(), error.kind()), ("Lost", ErrorKind::KeyError));
    assert!(error.is(ErrorKind::OSError) && error.is(ErrorKind::LookupError) && !error.is(ErrorKind::ValueError));
    assert!(prompt.interp.exception_of(&mut error).unwrap().is(&prompt.interp.global("lost").unwrap()));
    for (program, shown) in [("{}[1, 2]", "KeyError((1, 2))"), ("1 / 0", "ZeroDivisionError('division by zero')")] {
        let mut error = prompt.interp.run_input("input", program).unwrap_err();
        let exception = prompt.interp.exception_of(&mut error).unwrap();
        assert_eq!(prompt.interp.repr(&exception).unwrap(), shown);
    }
}

#[test]
fn help_and_completion_know_classes_and_run_none_of_their_code() {
    let mut prompt = Prompt::new();
    prompt.run(
        "class Body:
            'A point mass.'
            def __init__(self, mass=1): self.mass, self._steps = mass, 0
            def push(self, force): 'Accelerates it.'
            @property
            def weight(self):
                'In newtons.'
                print('ran')
            def __getattr__(self, name): print('ran')\nbody = Body()\nrng = np.random.default_rng()",
    );
    let mut help = |path| prompt.interp.help(path).map(|help| help.to_string()).unwrap_or_default();
    assert_eq!(help("Body"), "Body(mass=1)\n\nA point mass.\n\nMembers: push, weight");
    assert_eq!(help("body.push"), "Body.push(self, force)\n\nAccelerates it.");
    assert_eq!(help("body.weight"), "Body.weight\n\nIn newtons.");
    assert_eq!(help("body.weight.real") + &help("body.other"), "");
    assert!(help("rng.normal").starts_with("Generator.normal(self, loc=0.0, scale=1.0, size=None)\n\nDraws"));
    assert!(help("np.random.normal").starts_with("numpy.random.normal(loc=0.0, scale=1.0, size=None)\n\nDraws"));
    assert!(help("plt.title").starts_with("matplotlib.pyplot.title(label, fontdict=None, "));
    let body = prompt.interp.lookup("body").unwrap();
    assert_eq!(prompt.interp.attribute_names(&body), ["mass", "push", "weight"]);
    assert_eq!(prompt.output.take_stdout(), "");
}

#[test]
fn cycles_are_collected_by_counts() {
    let mut prompt = Prompt::new();
    prompt.run("class Node: pass\nfirst = Node()\nfirst.next = [first]\nkept = Node()\nkept.next = kept");
    let Some(Value::Instance(first)) = prompt.interp.global("first") else { panic!("no instance") };
    let (weak, ()) = (Rc::downgrade(&first), drop(first));
    prompt.run("del first");
    assert!(weak.upgrade().is_some());
    prompt.run("for _ in range(3000):\n  other = Node()\n  other.next = other");
    assert!(weak.upgrade().is_none());
    assert_eq!(prompt.enter("kept.next.next is kept"), "True");
}

#[test]
fn long_chains_of_instances_are_dropped_and_collected() {
    let chain = "class Node: pass\nhead = tail = Node()\nfor _ in range(30000):\n  node = Node()\n  node.next, head = head, node";
    let mut prompt = Prompt::new();
    assert_eq!(prompt.enter(&format!("{chain}\nhead = node = None")), "");
    assert_eq!(prompt.enter(&format!("{chain}\ntail.next = head\nhead = node = tail = None")), "");
    assert!(frit_interp::collect_cycles());
}

#[test]
fn sync_sees_into_instances() {
    let program = "class Holder: pass\nheld = Holder()\nheld.values = rand(999) + 1\nsync(held)\nstats()['launches']";
    assert_eq!(Prompt::new().enter(program), "1");
}

#[test]
fn a_function_takes_attributes() {
    let program = "def f(): f.calls += 1\nf.calls, f.__name__ = 0, 'g'\nf(); f()\nf.calls, f.__name__";
    assert_eq!(Prompt::new().enter(program), "(2, 'g')");
}

#[test]
fn the_bare_reductions_take_a_matrix_as_an_array() {
    let program =
        "m = matrix([[1.5, 2], [3, 4]])\nprint(sum(m), max(m), sum(m, axis=1).shape, type(round(m)).__name__)";
    assert_eq!(Prompt::new().enter(program), "10.5 4.0 (2, 1) matrix");
}
