"""A made-up class, as a course platform exports it. Each habit turns an answer's cell into a file."""

import io
import json
import zipfile
from itertools import cycle

from course.cells import code_cells

HEAD = "from numba import cuda, float32\n\nfrom gemmviz import course\n"
# Each exercise with an edit that makes its solution wrong.
SLIPS = {
    "2": ("tile_b[i, x]", "tile_b[0, x]"),
    "4": ("//", "/"),
    "7": ("<=", "<"),
    "0": ("] * B", "] + B"),
    "6": ("range(part,", "range(0,"),
    "8": ("[::5]", "[::2]"),
    "3": ("TILE + 2", "TILE"),
}


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True), "outputs": []} for cell in cells]
    return json.dumps(
        {"cells": [{"cell_type": "markdown", "source": ["# Größe"]}, *code]}, ensure_ascii=False
    )


def zipped(files):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return contents.getvalue()


def solution(number):
    (cell,) = code_cells(int(number), "solutions")
    return cell


def slipped(number):
    old, new = SLIPS[number]
    assert old in solution(number), number
    return solution(number).replace(old, new)


def template(number):
    return next(cell for cell in code_cells(int(number)) if f"def exercise_{number}(" in cell)


def in_lesson(number, *cells):
    lesson = code_cells(int(number))
    at = lesson.index(template(number))
    return notebook(*lesson[:at], *cells, *lesson[at + 1 :])


def ungraded(cell):
    return cell.rpartition("course.grade")[0]


def indented(cell):
    return "".join(f"    {line}" for line in cell.splitlines(True))


GPU_WORK = """import numpy as np, cupy
A = cuda.to_device(np.ones((64, 64), "float32"))
print(cuda.get_current_device().name)"""
PLOTS = "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"

# From an exercise's number, the student's answer and its opposite, to the file's ending and its content.
HABITS = {
    "in the lesson": lambda n, mine, other: (".ipynb", in_lesson(n, mine)),
    "below the template": lambda n, mine, other: (".ipynb", in_lesson(n, template(n), mine)),
    "above the template": lambda n, mine, other: (".ipynb", in_lesson(n, mine, template(n))),
    "a second attempt": lambda n, mine, other: (".ipynb", notebook(other, mine)),
    "a broken copy below": lambda n, mine, other: (".ipynb", notebook(mine, other.replace("):", ")"))),
    "never graded": lambda n, mine, other: (".ipynb", notebook(ungraded(mine), "TILE = WIDTH = 5")),
    "constants used again": lambda n, mine, other: (".ipynb", notebook(mine, "TILE = 32\nfloat32 = None")),
    "on Colab": lambda n, mine, other: (
        ".ipynb",
        notebook(
            "!nvidia-smi\n%pip install gemmviz\nfrom google.colab import drive\ndrive.mount('/content')",
            "pip install numba",
            f"gpu = !nvidia-smi\n{mine}",
        ),
    ),
    "GPU work first": lambda n, mine, other: (".ipynb", notebook(f"{HEAD}{GPU_WORK}\n{mine}")),
    "plots and prose": lambda n, mine, other: (".ipynb", notebook(PLOTS, "My answer is below (", mine)),
    "timed": lambda n, mine, other: (".ipynb", notebook(other, f"%%time\n{mine}\nt = %timeit -o print(1)")),
    "asks for a name": lambda n, mine, other: (".py", f"name = input('Name? ')\nprint('✓')\n{mine}"),
    "under main": lambda n, mine, other: (
        ".py",
        f"{ungraded(mine)}if __name__ == '__main__':\n    course.grade(exercise_{n})\n    raise SystemExit",
    ),
    "in a try": lambda n, mine, other: (".py", f"try:\n{indented(mine)}\nexcept ImportError:\n    pass"),
    "exported": lambda n, mine, other: (
        ".py",
        f"# In[1]:\nget_ipython().system('ls')\n{ungraded(mine)}\n# In[2]:\nTILE = WIDTH = 5\n",
    ),
    "from Notepad": lambda n, mine, other: (".py", f"# Größe\n{mine}".replace("\n", "\r\n").encode("utf-16")),
    "in Windows-1252": lambda n, mine, other: (".PY", f"# Zoë’s\n{mine}".encode("cp1252", "replace")),
    "renamed by a browser": lambda n, mine, other: (".ipynb.json", notebook(mine).encode("utf-8-sig")),
    "zipped on a Mac": lambda n, mine, other: (
        ".zip",
        zipped({"lab2/lesson.ipynb": notebook(mine), "__MACOSX/lab2/._lesson.ipynb": "x", ".DS_Store": ""}),
    ),
    "with a checkpoint": lambda n, mine, other: (
        ".zip",
        zipped({"a.ipynb": notebook(mine), ".ipynb_checkpoints/a-checkpoint.ipynb": notebook(other)}),
    ),
    "ends Python": lambda n, mine, other: (".ipynb", notebook("import os\nos._exit(0)", mine)),
}
BOTH_GRADED = ("a second attempt", "timed")  # so the better one counts
# Those of which nobody can say whether they are right.
UNMARKABLE = {
    "a report": (".pdf", b"%PDF-1.7"),
    "a torn zip": (".zip", zipped({"a.py": "x = 1"})[:-30]),
    "an empty zip": (".zip", zipped({})),
    "a torn notebook": (".ipynb", notebook("x = 1")[:-9]),
    "a syntax error": (".ipynb", in_lesson("4", template("4"), solution("4").replace("):", ")"))),
    "a missing package": (".py", solution("7").replace("    joules =", "    import torchy\n    joules =")),
    "a tile from the GPU": (".py", solution("2").replace("= 16", "= cuda.get_current_device().WARP_SIZE")),
}


def write_class(folder, size=100):
    """Gives each student's folder with the status that is right for it."""
    work = [(habit, *file, "error") for habit, file in UNMARKABLE.items()]
    work.append(("untouched", ".ipynb", in_lesson("2", template("2")), "failed"))
    habits, numbers = cycle(HABITS), list(SLIPS)
    for turn in range(size - len(work)):
        habit, number, is_right = next(habits), numbers[(turn + turn // 21) % 7], turn % 2 == 0
        answers = (solution(number), slipped(number))[:: 1 if is_right else -1]
        work.append(
            (
                habit,
                *HABITS[habit](number, *answers),
                "passed" if is_right or habit in BOTH_GRADED else "failed",
            )
        )
    expected = {}
    for place, (habit, ending, content, status) in enumerate(work):
        student = folder / f"Student Ł{place} ({habit})_{7000 + place}_assignsubmission_file"
        student.mkdir(parents=True)
        (student / f"work (1){ending}").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        expected[student.name] = status
    return expected
