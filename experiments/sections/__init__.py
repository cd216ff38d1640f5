"""The report's sections. Each asks the plan for its runs, and yields its paragraphs."""

from experiments.sections import accuracy, behaviour, beyond, second_paper, uses, variations

SECTIONS = {
    "statistics": accuracy.statistics,
    "accuracy": accuracy.accuracy,
    "metrics": accuracy.metrics,
    "ablations": variations.ablations,
    "sweeps": variations.sweeps,
    "losses": behaviour.losses,
    "speed": behaviour.speed,
    "maps": behaviour.maps,
    "mvugrl": second_paper.results,
    "homophily": beyond.homophily,
    "learning": beyond.learning,
    "own-graphs": beyond.own_graphs,
    "headline": uses.headline,
    "paper": uses.paper,
    "scorecard": uses.scorecard,
    "rivals": uses.rivals,
    "useless": uses.useless,
    "departures": uses.departures,
}
