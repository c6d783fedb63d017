"""Class names as people type and save them give the right names, or a message."""

import pytest

from uvl.words.names import read_class_names


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "cat\nred, small fox\nZoë\n"),
        ("a.txt", "\ufeffcat \r\n\r\nred,  small fox\r\nZoë"),
        ("a.txt", 'cat, "red, small fox",Zoë\n'),
        ("a.txt", "cat,\nred, small fox,\nZoë,\n"),
        ("a.txt", "# my classes, by size\ncat  # the smallest\nred, small fox\n#gone\nZoë\n"),
        ("a.txt", "Class names\ncat\nred, small fox\nZoë\n"),
        ("a.txt", "Our animals:\n- cat\n- red, small fox\n- Zoë\n"),
        ("a.txt", "0 cat\n1 red, small fox\n2 Zoë\n"),
        ("a.txt", "1. cat\n2. red, small fox\n3. Zoë\n"),
        ("a.txt", "7\tcat\n3\tred, small fox\n9\tZoë\n"),
        ("a.txt", 'cat,0\n"red, small fox",1\nZoë,2\n'),
        ("a.csv", '\ufeffLabel,\r\ncat,\r\n"red, small fox",\r\nZoë,\r\n'),
        ("a.csv", "id;name\n0;cat\n1;red, small fox\n2;Zoë\n"),
        ("a.csv", 'id,animal\n0,cat\n1,"red, small fox"\n2,Zoë\n'),
        ("a.csv", 'class,colour\ncat,grey\n"red, small fox",red\nZoë,\n'),
        ("a.json", '[\n\t"cat",\n\t"red, small fox",\n\t"Zo\\u00eb"\n]'),
        ("a.json", '```json\n// mine\n["cat", "red, small fox", "Zoë"]\n```'),
        ("a.json", '{"0": "cat", "1": "red, small fox", "2": "Zoë"}'),
        ("a.json", '{"cat": 0, "red, small fox": 1, "Zoë": 2}'),
    ],
)
def test_a_file_of_names_is_read_as_people_save_it(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_class_names(str(tmp_path / name)) == ["cat", "red, small fox", "Zoë"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("dress;hat; shoes;", ["dress", "hat", "shoes"]),
        ("dress|hat", ["dress", "hat"]),
        ('["dress", "hat"]', ["dress", "hat"]),
        ('"a;b",c', ["a;b", "c"]),
        ("hat", ["hat"]),
        ("t-shirt/top,", ["t-shirt/top"]),
        ("t-shirt/top,node.js", ["t-shirt/top", "node.js"]),
        ("#ff0000,#00ff00", ["#ff0000", "#00ff00"]),
        ("0,1,2", ["0", "1", "2"]),
        ("0\n1\n2", ["0", "1", "2"]),
        ("1 euro\n2 euro", ["1 euro", "2 euro"]),
        ("C#\n#1 grade\n#", ["C#", "#1 grade", "#"]),
    ],
)
def test_names_are_read_as_people_type_them(text, names):
    assert read_class_names(text) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clases.text", "no file clases.text"),
        ("lists/classes", "no file lists.classes; .* put a comma after it"),
        ("C:\\lists\\classes", "no file"),
        ("a,b.json", "no file"),
        ("dress,hat;shoes", "has both ';' and ','"),
        ("['dress', 'hat']", "no JSON list of names"),
        ('[{"id": 0, "name": "hat"}]', "no JSON list of names"),
        ("dress;Kleid\nhat;Hut", "several columns"),
        ("3 dress\n7 hat", "remove the numbers"),
    ],
)
def test_ambiguous_names_get_a_message(text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_class_names(text)
