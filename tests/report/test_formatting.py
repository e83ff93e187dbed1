from scaling.report.formatting import Table, TableCell


def test_table_converts_values_to_cells_and_rows_to_sentences():
    table = Table.from_rows(["Metric", "Value", "Runs"], [[TableCell("AUC", "note"), 0.9, 5]])
    assert table.rows == [[TableCell("AUC", "note"), TableCell("0.9"), TableCell("5")]]
    assert table.sentences == ["AUC. Value: 0.9. Runs: 5."]
