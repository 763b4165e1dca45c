from retinakit.tables.results import read_results


def test_ids_and_classes_stay_text_while_measurements_and_flags_are_typed(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "patient,prediction,p_1.0,left_oedema\n007,1.0,0.5,true\n008,,,\n"
    )
    table = read_results(path)
    assert table.iloc[0].tolist() == ["007", "1.0", 0.5, True]
    assert table.iloc[1].isna().tolist() == [False, False, True, True]
    path.write_text("image,label,prediction\n1,61,60.5\n")
    assert read_results(path).iloc[0].tolist() == ["1", 61, 60.5]
