from training.tasks.medications.labels import openings


def offline_rankings(task, timeline, top_k=10):
    """Each order event, with the answer that the evaluation scores it by."""
    for opening in openings(task, timeline):
        yield opening.event, task.rank([opening.patient], [top_k])[0]


def advice_of(task, patient, hook):
    return list(task.advise([patient], [hook])[0].advice)
