"""What a column's name says about the dependence between rows."""

import re

_SUBJECT = re.compile(
    r"(id)?(subj(ect)?|sbj|patient|pt|pat|participant|speaker|talker|person|individual|volunteer|respondent|user|customer"
    r"|client|student|pupil|employee|athlete|player|driver|writer|signer|donor|household|animal|mouse|rat|cow|pig"
    r"|monkey|mrn|pid|usubjid|sujet|sujeto|paciente|proband|患者|病人|病患|受试者|受試者|被试|被試|说话人|說話人|用户|用戶)"
    r"(id|no|nr|num|number|code|key|name|index|idx|identifier|[编編]?[号號]|姓名)*"
)
_CALENDAR = r"year|yr|quarter|month|week|day|hour|minute|年份?|月份?|日"
_CATEGORY = re.compile(
    r"city|town|village|country|nation(ality)?|state|province|county|region|district|borough|neighbou?rhood|suburb|zone"
    r"|zip(code)?|post(al|code)|continent|category|type|kind|class|brand|make|manufacturer|colou?r|genre|language"
    r"|occupation|job|profession|education|department|industry|sector|race|ethnicity|religion|species|variety|breed"
    rf"|treatment|drug|condition|grade|level|season|weekday|{_CALENDAR}"
    r"|.*(城市|省份?|国家|國家|地区|地區|类别|類別|类型|類型|品牌|职业|職業)"
)
_TIME = re.compile(
    rf"(unix|epoch|elapsed)?(time|t|ts|step|period|epoch|frame|tick|cycle|sec(ond)?s?|({_CALENDAR})s?|时间|時間)+"
    r"(id|no|num|number|index|idx|s|ms|min|utc)?"
)
_DATE = re.compile(r"date|datetime|timestamp|.*日期")
_BIRTH = re.compile(r"birth|born|\bdob\b|出生|生日")


def split_words(name: str) -> list[str]:
    """Split at punctuation, digits and camel case, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_subject_name(name: str) -> bool:
    """Match "Speaker Number", "subject#" and "trial_patient_id", but not "patient_age" or "cost_per_patient"."""
    words = split_words(name)
    return any(_SUBJECT.fullmatch("".join(suffix)) for suffix in (words, words[-2:]))


def is_category_name(name: str) -> bool:
    """Match an attribute whose values recur in new data, such as "city" or "product_type"."""
    return any(map(_CATEGORY.fullmatch, split_words(name)))


def is_time_name(name: str) -> bool:
    """Match "timestamp", "week_no" and "order_date", but not "reaction_time" or "t3"."""
    words = split_words(name)
    return any(map(_DATE.fullmatch, words)) or bool(_TIME.fullmatch("".join(words)) and not re.search(r"\d", name))


def is_birth_date_name(name: str) -> bool:
    return bool(_BIRTH.search(" ".join(split_words(name))))
