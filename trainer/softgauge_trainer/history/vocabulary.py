"""The words that historians and engineers use for the parts of an export."""

import re
import unicodedata

from softgauge_trainer.history.names import split_unit


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})")


def says(words: re.Pattern[str], header: str) -> bool:
    """Whether a header is one of the words, but for case, spaces, punctuation and anything in brackets.

    >>> says(TIME, "Time_Stamp (UTC)"), says(TIME, "Residence time")
    (True, False)
    """
    text = re.sub(r"(?<=\S)\s*[(\[].*[)\]]", "", unicodedata.normalize("NFKC", split_unit(header)[0]))
    return bool(words.fullmatch(re.sub(r"[\W_]+", "", text.casefold())))


# Headers, as `says` reduces them.
TIME = _any_of(
    r"(?:utc|local|unix|epoch|sample|sampling|source|event|record|log|elapsed|excel)?"
    r"(?:date|time|date(?:and)?time|(?:t|time)?stamp|timestring|ts|epoch)(?:utc|local|ms|s|sec|us|ns|min|h)?"
    r"|xvalue|datum|zeit|uhrzeit|zeitstempel|datumzeit|fecha|hora|fechahora|heure|horodatage|дата|время|датавремя"
    r"|(?:采样|取样|采集|记录|数据|监测|化验)?(?:日期|时间|日期时间|时间戳|时刻)"
)
SAMPLED = _any_of(r".*(?:sampl|collect|taken|probe|entnahme|muestr|prélèv|отбор|[采取]样).*")
ZONE = _any_of(r"(?:utc|gmt|tz|timezone)offset|offset(?:from|to)?(?:utc|gmt)|timezone|tz|zeitzone|时区")
CALENDAR = [
    _any_of(part)
    for part in ("year|yr|年", "month|mo|月", "day|日", "hour|hr|时|小时", "minute|min|分", "second|sec|秒")
]
DAY_OF_YEAR = _any_of("doy|dayofyear|yearday|jday|julianday")
MILLISECONDS = _any_of(r"milli(?:tm|s|sec(?:ond)?s?)|ms(?:ec)?|毫秒")
TAG = _any_of(
    r"(?:pi)?(?:tag|point|var|variable|item|sensor|signal|parameter|channel|node|metric|entity|analyte|test)s?(?:name|id|path|index)?"
    r"|name|kks|field|messstelle|(?:测点|标签|变量|点|参数)(?:名|名称|编号|编码|号)?|位号|名称|项目|指标"
)
VALUE = _any_of(
    r"(?:var|tag|point|raw|int|float|num|numeric)?val(?:ue)?s?|v|pv|reading|result|(?:mess)?wert|valor|valeur"
    r"|(?:数|测量|测点|实时|历史|采样)?值|结果"
)
UNIT = _any_of(r"(?:eng|engineering)?units?(?:abbreviation)?|uom|eu|einheit|unidad|unité|(?:工程)?单位")
QUALITY = _any_of(
    r"(?:opc|data)?(?:quality|qual|q|qc|validity|valid|isgood|good|questionable|substituted|integrity|qualität)(?:code|flag)?"
    r"|(?:数据)?(?:质量|品质)(?:码|戳|位)?"
)
FLAG = _any_of(r"(?:flags?|qualifier)(?:code)?|(?:数据)?标[记识志]")
STATUS = _any_of(rf"(?:data)?(?:status|state)(?:code)?|indicator|(?:数据)?状态码?|{FLAG.pattern}")
SHIFT = _any_of(
    r"shift(?:no|number|name)?|schicht|turno|poste|quart|ploeg|zmiana|směna|vardiya|skift|vuoro|смена|зміна"
    r"|班次|班别|班|交替|교대|シフト|勤務"
)
SHIFT_NAME = _any_of(
    r"night|day|morning|afternoon|evening|swing|früh|spät|nacht|matin|soir|nuit|mañana|manhã|tarde|noche"
    r"|noite|mattina|pomeriggio|notte|ochtend|middag|ночь|день|утро|вечер|ночная|дневная|[日夜]勤|[주야]간"
)
CREW = _any_of(
    rf"{SHIFT.pattern}|(?:crew|team)(?:no|id)?|operator|analyst|.*(?:by|tech|technician|user|[员人])|班组|值别|值次"
)
EQUIPMENT = _any_of(
    r"(?:unit|boiler|device|facility|station|plant|site|stack|side|line|train|mill|stream|tank|location|(?:sampl(?:e|ing))point)"
    r"(?:id|no|number|name|code)?|anlage|block|seite|机组号?|炉号|侧别?|位置|[取采]样点"
)
ROW_NUMBER = _any_of(r"id|no|nr|num|number|index|idx|row|rec(?:ord)?|scan|seq(?:uence)?|0|.*号")
"""A header's last word."""
_EDGE = r"(?:period|interval|shift)?(?:{})(?:date|time|datetime|timestamp|zeit|时间)?(?:utc|local)?"
START = _any_of(_EDGE.format("start|begin|from|von|beginn|début|inicio|desde|开始|起始|начало"))
END = _any_of(_EDGE.format("end|stop|to|until|bis|ende|fin|hasta|结束|截止|конец"))

# Cells, in lower case. These patterns also run in polars.
SUMMARY = (
    r"(?:^|\s)(?:(?:sub|grand ?)?totals?|sum(?:me|mary)?|average|avg|mean|median|count|mittelwert"
    r"|min(?:imum)?|max(?:imum)?|std(?:\.? ?dev)?)[.:]?(?:\s|$)"
    r"|合计|总计|小计|平均|均值|最大|最小|最高|最低|累计"
)
NO_VALUE_PHRASES = (
    r"bad (?:input|data|total|quality)|i/o timeout|calc (?:failed|off)|no (?:data|sample|result|value)"
    r"|pt created|scan off|comm fail|intf shut|(?:over|under) range|out of serv"
    r"|not connect(?:ed)?|arc off-line"
)
NO_VALUE = (
    rf"^(?:{NO_VALUE_PHRASES}|bad|shutdown|configure|error|failed|invalid|timeout|n/?a|nan|null|none|[-+]?inf(?:inity)?"
    r"|#[a-z/0]+[!?]?|[^\w%‰]+|坏点|坏值|无效|无数据)$"
)
STATES = {
    **dict.fromkeys(
        ["on", "true", "yes", "open", "opened", "run", "running", "started", "active", "auto"], 1.0
    ),
    **dict.fromkeys(["off", "false", "no", "close", "closed", "stop", "stopped", "inactive", "manual"], 0.0),
    **dict.fromkeys(["ein", "wahr", "开", "是", "运行", "投入", "自动"], 1.0),
    **dict.fromkeys(["aus", "falsch", "关", "否", "停止", "停运", "退出", "手动"], 0.0),
}
GOOD = r"^(?:good|ok\b|valid|normal|gut|好|良好|正常|有效|优)"
NOT_GOOD = (
    r"^(?:bad|uncertain|questionable|invalid|suspect|stale|substituted|schlecht|坏|差|无效|异常|故障|可疑)"
)
