from retinakit.reports.result_tables import Table
from retinakit.stats.estimate import Estimate
from retinakit.tables.reading import read_table


def test_names_stay_text_and_undefined_is_never_a_number(tmp_path):
    name = r"=a|b_c & \input{x} <i>"
    rows = [[name, Estimate(0.51234, 0.4, 0.6)], ["[x]", Estimate(None, reason="no cases")]]
    Table("t", "Caption", ["Class", "F1"], rows).write(tmp_path)

    assert "'=a|b" in (tmp_path / "t.csv").read_text()
    table = read_table(tmp_path / "t.csv", required=["Class"])
    assert table.to_numpy().tolist() == [
        [name, "0.51234", "0.4", "0.6", ""],
        ["[x]", "", "", "", "no cases"],
    ]
    assert (tmp_path / "t.md").read_text().splitlines()[2:] == [
        r"| =a\|b\_c \& \\input\{x\} \<i\> | 0.512 (0.400 to 0.600) |",
        r"| \[x\] | undefined (no cases) |",
    ]
    latex = (tmp_path / "t.tex").read_text()
    assert r"=a\textbar{}b\_c \& \textbackslash{}input\{x\}" in latex
    assert "{[}x{]} & undefined (no cases)" in latex
