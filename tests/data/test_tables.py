"""CSV, TSV and plain text."""

import gzip
import io
import zipfile

import pytest

from tests.data.rows import codes, pairs, said

PLAIN = 'question,answer\nOù ?,"Ici, à 9 h"\nCode?,007\n'
PAIRS = [("Où ?", "Ici, à 9 h"), ("Code?", "007")]


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAME_TABLE = {
    "semicolons": "question;answer\nOù ?;Ici, à 9 h\nCode?;007",
    "tabs": "question\tanswer\nOù ?\tIci, à 9 h\nCode?\t007\n",
    "pipes": "question|answer\nOù ?|Ici, à 9 h\nCode?|007\n",
    "sep line": "sep=;\r\nquestion;answer\r\nOù ?;Ici, à 9 h\r\nCode?;007\r\n",
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "doubled carriage returns": PLAIN.replace("\n", "\r\r\n"),
    "spaces after commas": 'question, answer\nOù ?, "Ici, à 9 h"\nCode?, 007\n',
    "space after a quote": 'question,answer\nOù ?,"Ici, à 9 h" \nCode?,007\n',
    "all quoted": '"Question","Answer"\n"Où ?","Ici, à 9 h"\n"Code?","007"\n',
    "pandas index": ',question,answer\n0,Où ?,"Ici, à 9 h"\n1,Code?,007\n',
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "report heading": "FAQ\nExported,2024-01-02\n\n" + PLAIN,
    "joined exports": 'question,answer\nOù ?,"Ici, à 9 h"\n\ufeffquestion,answer\nCode?,007\n',
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "utf-16, big end first": PLAIN.encode("utf-16-be"),
    "utf-32": PLAIN.encode("utf-32"),
    "gzip": gzip.compress(PLAIN.encode()),
    "zip": zipped(table=PLAIN),
}


@pytest.mark.parametrize("name", ["rows.csv", "rows.txt", "rows.json", "rows.xlsx", "rows"])
@pytest.mark.parametrize("way", SAME_TABLE)
def test_a_table_reads_the_same_however_it_is_saved_and_named(load, way, name):
    source = load(SAME_TABLE[way], name)
    assert (pairs(source), source.dropped, source.total) == (PAIRS, 0, 2)


@pytest.mark.parametrize(
    ("encoding", "prompt", "answer"),
    [
        ("cp1252", "Größe?", "Übermorgen, für 5 €"),
        ("cp1252", "¿Dónde está mi pedido?", "¡Llegará mañana!"),
        ("cp1252", "Informações?", "Não há promoção às terças"),
        ("cp1252", "What’s the price?", "“£5” – at 20°C…"),
        ("cp1252", "Hvornår åbner I?", "På lørdag, værsgo"),
        ("cp1250", "Gdzie jest moja przesyłka?", "Będzie w poniedziałek, proszę się nie martwić. Dziękuję"),
        (
            "cp1250",
            "Kde je moje objednávka?",
            "Přijde v pondělí, děkujeme za trpělivost a přejeme hezký večer",
        ),
        ("cp1250", "Mikor érkezik?", "Hétfőn délelőtt"),
        ("cp1251", "Где мой заказ?", "Он придёт в понедельник утром, спасибо за ожидание"),
        ("cp1253", "Πού είναι η παραγγελία μου;", "Θα φτάσει τη Δευτέρα το πρωί"),
        ("cp1254", "Siparişim nerede?", "Pazartesi sabahı kapınızda olacağını düşünüyoruz"),
        ("cp1257", "Kur yra užsakymas?", "Ačiū už kantrybę"),
        ("cp932", "注文はどこですか", "月曜日の朝に届きます。お待ちください。"),
        ("gb18030", "我的订单在哪里？", "您的订单将在星期一上午送到，请耐心等待。"),
        ("cp949", "제 주문은 어디에 있나요?", "월요일 아침에 도착합니다. 감사합니다."),
        ("mac_roman", "Où est ma commande ?", "Elle a été expédiée, à bientôt, très chère cliente"),
    ],
)
def test_older_encodings_are_found_and_named(load, encoding, prompt, answer):
    source = load(f'question,answer\n"{prompt}","{answer}"\n'.encode(encoding))
    assert pairs(source) == [(prompt, answer)]
    assert [problem.key for problem in source.problems] == ["data.encoding"]


def test_an_older_encoding_is_found_after_many_english_rows(load):
    last = ("Где мой заказ?", "Он придёт в понедельник утром")
    content = "question,answer\n" + "Where is my order?,On its way\n" * 10_000 + f"{','.join(last)}\n" * 20
    assert pairs(load(content.encode("cp1251")))[-1] == last


@pytest.mark.parametrize("text", ["\x1b[32mgreen\x1b[0m", "~{<:Ky2;S{#~}", "padded\x00", "caf\ufffd"])
def test_utf8_is_never_taken_for_something_else(load, text):
    assert pairs(load(f"question,answer\n{text},b\n")) == [(text, "b")]


def test_the_encoding_and_separator_can_be_set(load):
    source = load("question~answer\nДа?~Нет\n".encode("koi8-r"), encoding="koi8-r", delimiter="~")
    assert (pairs(source), source.problems) == ([("Да?", "Нет")], ())


@pytest.mark.parametrize("encoding", ["klingon", "ascii", "hex"])
def test_a_wrong_encoding_is_an_error_with_a_way_back(load, encoding):
    (problem,) = load(PLAIN, encoding=encoding).problems
    assert (problem.level, problem.key) == ("error", "data.encoding")
    assert problem.fixes[0].changes == {"data.encoding": "auto"}


def test_one_line_in_another_encoding_does_not_garble_the_rest(load):
    source = load(PLAIN.encode() + "Café?,Oui\n".encode("cp1252"))
    assert (pairs(source), source.dropped) == (PAIRS, 1)
    assert "another encoding: line 4" in said(source, "warning")


def test_rows_are_numbered_as_in_an_editor(load):
    source = load('Title\n\nquestion,answer\r\na,"one\r\n\r\ntwo"\r\n\r\nb,\u2028c\r\nd,\r\n')
    assert pairs(source) == [("a", "one\n\ntwo"), ("b", "\u2028c")]
    assert (source.numbers, source.unit) == ([4, 8], "line")
    assert "the answer is empty: line 9" in said(source, "warning")


def test_a_line_with_too_many_cells_is_never_cut_to_fit(load):
    source = load("question,answer\na,b\nc,yes, of course\nd,e,\n")
    assert (pairs(source), source.dropped) == ([("a", "b"), ("d", "e")], 1)
    assert "rows_left_out" in codes(source) and "line 3" in said(source)


@pytest.mark.parametrize("later", ["e,f", 'e,"f"'])
def test_an_unclosed_quote_costs_one_line(load, later):
    source = load(f'question,answer\na,"b\nc,d\n{later}\n')
    assert pairs(source) == [("c", "d"), ("e", "f")]
    assert "not closed: line 2" in said(source, "warning")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('question\tanswer\n"Hi" she said\t"5 inches\n', ('"Hi" she said', '"5 inches')),
        ('question,answer\n"Say \\"hi\\" now",C:\\new\n', ('Say "hi" now', "C:\\new")),
        ('question,answer\nA 5" nail,"a ""b"""\n', ('A 5" nail', 'a "b"')),
        ("question,answer\n  indented, spaced \n", ("  indented", " spaced ")),
        ("question,answer\nlong," + "x" * 200_000, ("long", "x" * 200_000)),
    ],
    ids=range(5),
)
def test_quotes_and_spaces_in_text_are_kept(load, content, expected):
    assert pairs(load(content)) == [expected]


def test_a_header_with_unusual_names_is_found_under_a_title(load):
    content = "Ventes, mars;;\nDate:;2024-01-02;\n;;\nnom;prix;note\nthé;3,50;a, b\ncafé;2,00;\n"
    source = load(content, prompt_column="NOM", response_column="prix")
    assert pairs(source) == [("thé", "3,50"), ("café", "2,00")]
    assert "The header is line 4" in said(source, "notice")


@pytest.mark.parametrize(
    "content",
    [
        "Ask:,Reply\nHi,Hello\nBye,So long\n",
        "# of ticket,Ask,Reply\n1,Hi,Hello\n2,Bye,So long\n",
        "Ask,Reply,\nHi,Hello,seen\nBye,So long,new\n",
        "Kind,By,Ask,Reply\nrefund,staff,Hi,Hello\nquestion,user,Bye,So long\n",
        "Kind,By,Ask,Reply\nquestion,user,Hi,Hello\nrefund,staff,Bye,So long\n",
        "Kind,By,Ask,Reply\n\nrefund,staff,Hi,Hello\n\nquestion,user,Bye,So long\n",
        "Ask,Reply,\nHi,Hello,\nBye,So long,new\n",
    ],
    ids=range(7),
)
def test_the_first_row_is_the_header_unless_it_is_clearly_a_title(load, content):
    source = load(content, prompt_column="Ask", response_column="Reply")
    assert pairs(source) == [("Hi", "Hello"), ("Bye", "So long")]


def test_a_row_of_header_words_is_data_and_is_pointed_out(load):
    content = "Word,Opposite\nhot,cold\nquestion,answer\nup,down\n"
    source = load(content, prompt_column="Word", response_column="Opposite")
    assert source.total == 3 and "If it is line 3, set data.header_row" in said(source)
    assert pairs(load(content, header_row=3)) == [("up", "down")]


@pytest.mark.parametrize(
    "title",
    [
        "Help desk, all teams\n",
        "# exported by Ann, with notes\n",
        "Author:,Ann\n",
        "Author,Ann\nTeam,Desk\n\n",
    ],
)
def test_a_title_as_wide_as_the_table_is_skipped(load, title):
    assert pairs(load(title + PLAIN)) == PAIRS


def test_the_header_row_can_be_named_or_absent(load):
    source = load("a,b\nc,d\n", header_row=0, prompt_column="column 1", response_column="column 2")
    assert pairs(source) == [("a", "b"), ("c", "d")]
    assert pairs(load("x,y\n" * 70 + PLAIN, header_row=71)) == PAIRS
    (problem,) = load(PLAIN, header_row=9).problems
    assert (problem.key, problem.fixes[0].changes) == ("data.header_row", {"data.header_row": "auto"})


def test_all_that_is_skipped_is_counted(load):
    source = load("FAQ\n\nquestion,answer\na,b\n,\n\nquestion,answer\nc,\nd,e\n")
    assert source.left_out == {
        "the answer is empty": [8],
        "it is empty": [2, 5, 6],
        "it stands above the header": [1],
        "it is the header again": [7],
    }
    assert "3 lines skipped, where it is empty: lines 2, 5 and 6" in said(source, "notice")


@pytest.mark.parametrize("header", [",text", '"","text"', "Unnamed: 0,text", "\ttext"])
def test_a_pandas_index_is_not_data(load, header):
    separator = "\t" if "\t" in header else ","
    source = load(f"{header}\n0{separator}One thing.\n1{separator}Another\n")
    assert (source.rows, source.problems) == ([{"text": "One thing."}, {"text": "Another"}], ())


def test_a_quote_that_swallows_rows_is_warned_of_and_a_long_cell_is_not(load):
    assert "one cell: lines 2 to 4" in said(load('question,answer\na,"b\nc,d\ne,12"\nf,g\n'), "warning")
    assert load('question,answer\na,"Hello, Ann\nThanks, Bob"\nb,"one\ntwo"\n').problems == ()


@pytest.mark.parametrize(
    "record",
    [
        'a,"one\nsay "two", then\nthree,four"\n',
        'a,"a 5" nail\nand screws, too\nplease"\n',
        'a,"one\na 5" nail,now\nplease"\n',
        'a,"never closed\nand more, and more\nthe end\n',
    ],
    ids=range(4),
)
def test_the_whole_of_a_broken_record_is_left_out(load, record):
    source = load(f"question,answer\n{record}b,c\n")
    assert (pairs(source), source.dropped) == ([("b", "c")], 3)
    assert list(source.left_out.values()) == [[2, 3, 4]]


@pytest.mark.parametrize("last", ["e,f,g", '304,a nail of 5",c', '304,b,a nail of 5"'])
def test_a_stray_quote_after_a_short_row_costs_one_line(load, last):
    rows = "".join(f"{number},Ask,Reply\n" for number in range(3, 304))
    source = load(f'id,question,answer\n1,Short\n2,"Open,Reply\n{rows}{last}\n')
    assert (source.numbers, source.dropped) == (list(range(4, 306)), 2)


def test_two_stray_quotes_far_apart_swallow_no_rows_unnoticed(load):
    lines = [f"text {n * 7919 % 300}" for n in range(300)]
    lines[6], lines[100] = '"oops', 'a screen of 5"'
    source = load("question,answer\n" + "".join(f"Ask,{line}\n" for line in lines))
    assert (len(source.rows), source.dropped) == (299, 1)
    assert "one cell: lines 8 to 102" in said(load("text\n" + "\n".join(lines)), "warning")


def test_cells_whose_lines_open_with_numbers_stay_whole(load):
    source = load("question,answer\n" + "".join(f'{n},"Order\n1001,2\n1002,7"\n' for n in range(30)))
    assert pairs(source) == [(str(n), "Order\n1001,2\n1002,7") for n in range(30)]


def test_settings_that_do_not_suit_the_file_are_warned_of(load):
    assert "looks_like_utf8" in codes(load(PLAIN, encoding="cp1252"), "warning")
    assert "delimiter_not_found" in codes(load(PLAIN, delimiter=";"), "warning")


def test_a_file_of_several_pieces_keeps_its_rows_and_numbers(load, monkeypatch):
    monkeypatch.setattr("lora_kit.io.decoding.PIECE_BYTES", 17)
    source = load("question,answer\r\n" + 'é,"x\r\n\r\ny"\r\n' * 20 + 'a,"open\r\nb,c')
    assert source.numbers == [*range(2, 62, 3), 63]
    assert pairs(source) == [("é", "x\n\ny")] * 20 + [("b", "c")]


def test_two_columns_of_one_name_are_both_kept(load):
    content = "question,answer,answer\na,b,c\n"
    assert "repeated_column" in codes(load(content))
    assert pairs(load(content, response_column="answer (2)")) == [("a", "c")]


def test_a_missing_header_is_pointed_out(load):
    assert "header_like_data" in codes(load("Open on Sunday?,No.\nMonday?,From nine.\n"))


def test_a_single_column_keeps_its_commas(load):
    source = load('text\nOne, two\n"Three, four"\nFive, six\n')
    assert source.rows == [{"text": "One, two"}, {"text": "Three, four"}, {"text": "Five, six"}]


@pytest.mark.parametrize(
    ("content", "texts", "numbers"),
    [
        ("One, two.\nThree, four.\nFive, six.\n", ["One, two.", "Three, four.", "Five, six."], [1, 2, 3]),
        ('"Go," he said.\n"No.\n', ['"Go," he said.', '"No.'], [1, 2]),
    ],
)
def test_plain_text_without_blank_lines_gives_a_row_for_each_line(load, content, texts, numbers):
    source = load(content, "book.txt")
    assert (source.rows, source.numbers) == ([{"text": text} for text in texts], numbers)
    assert source.shape == "text" and "read_as_text" in codes(source, "notice")


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "no_rows"),
        (b"\n \n", "no_rows"),
        (b"question,answer\n", "no_rows"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "unsupported_format"),
        (b"%PDF-1.7", "damaged_file"),
        (b"<!DOCTYPE html><html>", "unsupported_format"),
        (b"version https://git-lfs.github.com/spec/v1\n", "unsupported_format"),
        (bytes(range(256)) * 4, "not_text"),
        (gzip.compress(PLAIN.encode())[:-12], "damaged_file"),
        (zipped(one="a", two="b"), "nothing_to_read"),
        (zipped(one="a")[:-20], "damaged_file"),
        (b"PAR1 and no more", "damaged_file"),
        (zipped(**{"xl/workbook.xml": "<", "other": ""}), "damaged_file"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_named(load, content, code):
    source = load(content)
    assert codes(source, "error") == [code] and not source.rows


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("table.MAX_FILE_BYTES", PLAIN),
        ("table.MAX_UNPACKED_BYTES", gzip.compress(PLAIN.encode())),
        ("table.MAX_UNPACKED_BYTES", zipped(table=PLAIN)),
        ("table.MAX_RECORDS", PLAIN),
        ("files.MAX_COLUMNS", PLAIN),
    ],
    ids=range(5),
)
def test_a_file_over_a_limit_is_refused(load, monkeypatch, limit, content):
    monkeypatch.setattr(f"lora_kit.io.{limit}", 1)
    assert "the limit" in said(load(content), "error")
