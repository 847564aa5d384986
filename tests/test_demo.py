import auditor


def test_the_demo_finds_the_shortcut_that_it_planted_and_retrains_it_away(tmp_path):
    demo = auditor.run_demo(tmp_path, count=1500)
    brighter, (before, after) = demo.results.tests[0], demo.truth["brighter"]
    assert before > 0.1
    assert brighter.verdict == "fail"
    assert brighter.bias.low < before < brighter.bias.high
    assert abs(after) < before / 3
    assert demo.results.diagnostics.effects.attributes[0].is_cause
    assert (tmp_path / "pictures.pdf").exists()
