"""How a column's answers are worded: two spellings of one answer, and the order of a familiar scale."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from pgm_hlc.support.wording import listing

from ..answers import Label, by_meaning, meaning
from ..codebook import SettingGuess
from ..columns import SourceColumn

# From the lowest answer up. Those that a slash joins have the same rank.
_SCALES = [
    "strongly disagree/disagree strongly, disagree, somewhat disagree/slightly disagree/disagree a little, "
    "neutral/neither agree nor disagree/neither/undecided, somewhat agree/slightly agree/agree a little, agree, "
    "strongly agree/agree strongly",
    "extremely dissatisfied/very dissatisfied, dissatisfied, somewhat dissatisfied, "
    "neutral/neither satisfied nor dissatisfied, somewhat satisfied, satisfied, very satisfied/extremely satisfied",
    "extremely unlikely/very unlikely, unlikely, somewhat unlikely, neutral/neither likely nor unlikely, "
    "somewhat likely, likely, very likely/extremely likely",
    "never, almost never, rarely/seldom, occasionally, sometimes, about half the time, often/frequently, "
    "very often/usually/most of the time, almost always, always",
    "never, yearly, monthly, weekly, daily",
    "not at all, a little/slightly, somewhat/moderately, quite a bit, very/a lot/very much, extremely/a great deal",
    "very poor/very bad, poor/bad, fair/average, good, very good, excellent",
    "none, very low, low/mild, mid/medium/moderate, high/severe, very high",
]
_RANKS: list[dict[Label, int]] = [
    {word: rank for rank, words in enumerate(scale.split(", ")) for word in words.split("/")} for scale in _SCALES
]
SCALE_WORDS = set(re.findall(r"\w+", " ".join(_SCALES)))
_NUMBERED = re.compile(r"\W?(\d+)\W+\D.*")


def are_of_one_scale(answers: Collection[Label]) -> bool:
    return any(all(meaning(each) in ranks for each in answers) for ranks in _RANKS)


def guess_spellings(column: SourceColumn) -> Iterator[SettingGuess]:
    """Case, a final full stop or a decimal mark seldom makes another answer. But the codes 1.1 and 1.10 differ."""
    counts = column.counts
    settled = column.entry.labels
    groups = list(by_meaning(label for label in counts if isinstance(label, str)).values())
    # A workbook can hold the text 1,5 beside the number 1.5.
    groups += [
        [text, label]
        for label in counts
        if isinstance(label, float) and (text := str(label).replace(".", ",")) in counts
    ]
    labels: dict[str, Label] = {}
    shown = []
    for group in groups:
        if (
            len(group) > 1
            and set(map(str, settled.values())).isdisjoint(group[1:])
            and settled.keys().isdisjoint(group)
        ):
            usual = max(group, key=lambda label: (not isinstance(label, str), counts[label]))
            labels |= {label: usual for label in group if label != usual}
            shown += group

    fractions = defaultdict(list)
    for text, answer in zip(column.texts, column.given, strict=True):
        if isinstance(answer, float) and text not in settled:
            fractions[text.rstrip("0"), answer].append(text)
    for (_, answer), texts in fractions.items():
        texts = sorted(set(texts), key=len)
        if len(texts) > 1:
            labels |= dict.fromkeys(texts[1:], answer)
            shown += texts
    if labels:
        remedy = "Give such spellings the same label in a codebook if they are one answer, and else one each."
        yield SettingGuess(
            column.name, {"labels": labels}, f"{listing(shown)} may be spellings of the same answer", remedy
        )


def guess_order(column: SourceColumn) -> Iterator[SettingGuess]:
    answers = list(column.counts)
    if len(answers) < 3 or not all(isinstance(each, str) for each in answers) or column.order():
        return
    numbers = {meaning(each): int(found[1]) for each in answers if (found := _NUMBERED.fullmatch(str(each)))}
    for ranks in (numbers, *_RANKS):
        places = {ranks[meaning(each)]: each for each in answers if meaning(each) in ranks}
        if len(places) == len(answers):
            reason = "its answers are numbered" if ranks is numbers else "its answers are those of a familiar scale"
            yield SettingGuess(column.name, {"order": [places[rank] for rank in sorted(places)]}, reason)
            return
