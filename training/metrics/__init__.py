"""Metrics, their intervals, and the tables and plots that show them.

Number the test patients from 0, and measure every model with one `Bootstrap`:

    bootstrap = Bootstrap(len(people), seed)
    scored = {model: Scored(labels, scores[model], patient) for model in scores}
    figures = {model: probability_measures(bootstrap, rows) for model, rows in scored.items()}
    figures[SERVED]["recall_at_10"] = bootstrap.ratio(hits, ordered, patient)
    groups = subgroup_table(bootstrap, people, lambda part: discrimination(part, scored[SERVED]))
    Evaluation(summary, metrics_of(figures), margins_of(figures), [roc_plot(scored), groups])
"""
