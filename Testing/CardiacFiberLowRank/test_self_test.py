import slicer


def test_the_self_test(module):
    module.CardiacFiberLowRankTest().runTest()
    assert slicer.util.getNode("Synthetic example: Fibers (synthetic PGD atlas)")
