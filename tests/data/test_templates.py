import pytest
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from ctc import CtcError
from ctc.data.catalogue import BENCHMARKS, DEMO
from ctc.data.templates import for_readout, in_pieces, tokenize
from tests.tiny import tokenizer


def encode(row, template, max_length=64):
    words = tokenizer()
    ((text,),) = in_pieces([row], template, ("a", "b")[: len(row)], words, max_length, 1)
    return text, " ".join(words.convert_ids_to_tokens(text.ids))


def test_the_slot_is_the_mask_and_the_second_segment_follows_the_separator():
    text, spelled = encode(("old cat", "dog"), "{a} [SEP] [MASK], {b}")
    assert spelled == "[CLS] old cat [SEP] [MASK] , dog [SEP]"
    assert (text.readout, text.boundary, text.cut) == (4, 4, False)


def test_cutting_spares_the_template_and_the_short_field_and_keeps_both_ends():
    text, spelled = encode(("apple " + "the " * 50 + "pear plum", "is it old"), "{a} {b}? [MASK].", 11)
    assert spelled == "[CLS] apple pear plum is it old ? [MASK] . [SEP]"
    assert text.cut


@pytest.mark.parametrize(
    ("most", "expected", "cut"),
    [
        (2, ["apple pear nail", "cat dog parrot"], True),
        (4, ["apple pear plum", "saw drill nail", "cat dog parrot"], False),
    ],
)
def test_pieces_divide_the_long_field_and_repeat_the_rest(most, expected, cut):
    words, rows = tokenizer(), [("old", "apple pear plum saw drill nail cat dog parrot"), ("new", "moon")]
    long, short = in_pieces(rows, "{a} [MASK] {b}", ("a", "b"), words, 7, most)
    assert [words.decode(each.ids) for each in long] == [f"[CLS] old [MASK] {part} [SEP]" for part in expected]
    assert {each.cut for each in long} == {cut}
    assert [words.decode(each.ids) for each in short] == ["[CLS] new [MASK] moon [SEP]"]


def test_marks_inside_a_text_are_only_text():
    text, spelled = encode(("[MASK] {b} [SEP]", "dog"), "{a} [MASK] {b}")
    assert (spelled.count("[MASK]"), spelled.count("[SEP]"), spelled.count("dog")) == (1, 1, 1)
    assert spelled.split()[text.readout] == "[MASK]"


def test_special_tokens_in_a_unigram_vocabulary_are_only_text_too():
    specials = {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
    pieces = [(token, 0.0) for token in specials.values()] + [(piece, -5.0) for piece in ("▁a", *"▁</>mask")]
    core = Tokenizer(models.Unigram(pieces, unk_id=2))
    core.normalizer, core.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **specials)
    marked, wide, plain = tokenize(["a <mask>a</s><s>", "\uff1cmask\uff1e", "a <ask> z"], words)
    assert not {*marked, *wide} & {*words.all_special_ids}
    assert "".join(words.convert_ids_to_tokens(marked)) == "▁a▁<mask>a</s><s>"
    assert plain == words("a <ask> z")["input_ids"]


def test_an_empty_text_leaves_the_template():
    assert encode(("",), "{a} it was [MASK]")[1] == "[CLS] it was [MASK] [SEP]"


@pytest.mark.parametrize(
    ("template", "max_length", "message"),
    [("{a} it was [MASK]", 5, "no room"), ("{c}", 64, "names {c}"), ("it was [MASK]", 64, "no place")],
)
def test_a_template_that_cannot_work_is_refused(template, max_length, message):
    with pytest.raises(CtcError, match=message):
        encode(("cat",), template, max_length)


@pytest.mark.parametrize("readout", ["cls", "mask", "mean"])
def test_every_known_task_shows_the_encoder_all_its_fields(readout):
    for task in (*DEMO.values(), *(entry.task for entry in BENCHMARKS.values())):
        spelled = for_readout(task, readout)
        assert all(f"{{{field}}}" in "".join(spelled.templates) for field in task.fields)
        assert for_readout(spelled, readout) == spelled
