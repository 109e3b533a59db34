"""Site half of `score`: the flagged rows go to a worklist that stays here, and only counts leave."""

import hashlib

from protocol import codec
from protocol.errors import ProtocolError
from protocol.messages.base import FEW, few_if_small
from protocol.messages.score import Scored, ScoreRows
from site_node.job import SiteJob, answer
from site_node.scorer import Scorer
from site_node.whole_files import replacing
from site_node.worklist import HEADER_LINE, flagged_line


@answer.register
def score_rows(request: ScoreRows, job: SiteJob) -> Scored:
    if job.worklists is None:
        raise ProtocolError("this site has no folder for worklists")
    scorer = Scorer(request.model)
    scores = scorer.scores(job.table)
    name = f"worklist-{hashlib.sha256(codec.encode(request.model)).hexdigest()[:12]}.csv"
    job.worklists.mkdir(parents=True, exist_ok=True)
    with replacing(job.worklists / name) as file:
        file.write(HEADER_LINE)
        file.writelines(map(flagged_line, scorer.flagged(job.table, scores, request.site)))
    count = int((scores > 1).sum())
    flagged, ordinary = (few_if_small(each, job.min_group) for each in (count, len(scores) - count))
    # The row count less one of the two would tell how few the others are.
    if ordinary == FEW or 0 < len(scores) < job.min_group:
        return Scored(flagged=None, ordinary=FEW, worklist=name)
    return Scored(flagged=flagged, ordinary=None if flagged == FEW else ordinary, worklist=name)
