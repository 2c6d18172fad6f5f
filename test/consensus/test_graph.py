"""Graphs by name and from files."""

import pytest

from arm_core.errors import InputError
from ioc_agents.graph import MAX_AGENTS, make_graph


@pytest.mark.parametrize(
    ("name", "edges", "diameter"),
    [("ring", 7, 3), ("path", 6, 6), ("star", 6, 2), (" Complete", 21, 1)],
)
def test_shapes_have_their_edges_and_diameter(name, edges, diameter):
    graph = make_graph(name, 7)
    assert (len(graph.edges), graph.diameter) == (edges, diameter)
    assert all(a in graph.neighbours[b] and b in graph.neighbours[a] for a, b in graph.edges)


def test_the_smallest_rings_have_no_loops_or_double_edges():
    assert make_graph("ring", 1).neighbours == ((),)
    assert make_graph("ring", 2).neighbours == ((1,), (0,))


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n1 3\n",
        "\ufeffMy lab\r\nfrom,to\r\n0,1\r\n\r\n2,1\r\n,\r\n1,3",
        '# a star\n"0";"1"\n1\t2  # the far room\n3 1\n1 3\n',
        "0-1\n1 -- 2\n(1, 3)\n",
        "first,second\n0.0,1.0\n1.00E+00,2.0\n1.0,3.0\n",
        "0 1 {}\n1 2 {}\n1 3 {}\n",
    ],
)
def test_edges_may_be_typed_in_many_ways(tmp_path, text):
    (path := tmp_path / "edges").write_bytes(text.encode())
    assert make_graph(path, 4).edges == ((0, 1), (1, 2), (1, 3))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0 1\n2 3\n", "disconnected: nothing leads from agent 0 to 2, 3"),
        ("", "disconnected"),
        ("1 2\n2 3\n3 4\n", "line 3: there is no agent 4; number the 4 agents from 0 to 3"),
        ("0 1\n-1 2\n", "line 2: there is no agent -1"),
        ("0 1\n1 2 3\n", "line 2: expected two agents' numbers"),
        ("0 1\n1 2.5\n", "line 2: expected two"),
        ("from,to\nn/a,1\n", "line 2: expected two"),
        ("0,1\n#REF!,2\n", "line 2: expected two"),
        ("0 1\none two\n", "line 2: expected two"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, text, complaint):
    (path := tmp_path / "edges.txt").write_text(text)
    with pytest.raises(InputError, match=f"edges.txt: .*{complaint}"):
        make_graph(path, 4)


@pytest.mark.parametrize(
    ("name", "agents", "complaint"),
    [
        ("rnig", 3, "Did you mean 'ring'"),
        ("absent.txt", 3, "absent.txt: cannot read"),
        ("ring", 0, "from 1 to"),
        ("complete", 10**9, f"from 1 to {MAX_AGENTS}"),
    ],
)
def test_bad_names_and_sizes_are_refused(name, agents, complaint):
    with pytest.raises(InputError, match=complaint):
        make_graph(name, agents)
