from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    packages = ("farflung", "coordinator", "site_node", "protocol", "anomaly_math")
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    assert len(graph.modules) > 100
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # raises, with the circle
