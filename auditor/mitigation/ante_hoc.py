"""Training a model together with its concepts."""

from pathlib import Path

from auditor.checkpoints import Checkpoint
from auditor.extras.concept_reading import ConceptReading
from auditor.extras.concepts import FILE, FITTED_ROWS, Conceiver
from auditor.mitigation.lessons import Lessons
from auditor.mitigation.objective import Tutoring
from auditor.mitigation.search import CLEARLY, fault, validate
from auditor.mitigation.student import Student
from auditor.results import Retraining


def add_concepts(
    student: Student,
    conceiver: Conceiver,
    lessons: Lessons,
    record: Retraining,
    work: Checkpoint,
    folder: Path,
) -> Retraining:
    """Train the chosen trial, which the student has, again with the concepts' losses added.

    The student becomes that model, and its concepts go to `folder`, unless it breaks the budget
    or is clearly worse. Then the concepts are post-hoc.
    """
    original, penalty, training = record.trials[0], record.penalty or 0, lessons.training_rows
    (chosen,) = (trial for trial in record.trials if trial.penalty == penalty)
    without = student.state() if lessons.pairs else student.original
    student.take(student.original)
    head = conceiver.fitted(conceiver.sample(training, FITTED_ROWS))
    state = student.fine_tune(
        lessons,
        penalty,
        steps=record.steps,
        seed=record.seed,
        checkpoint=work / "training-concepts",
        tutoring=Tutoring(head, conceiver.layer, conceiver.labels_of(head, lessons.rows)),
    )
    student.take(state)
    joint = validate(student.classifier, lessons, penalty, original.accuracy - record.budget)
    if is_kept := joint.is_within_budget and fault(joint) < fault(chosen) + CLEARLY:
        conceiver.settled(head, conceiver.sample(training, FITTED_ROWS)).save(folder / FILE)
    else:
        student.take(without)
        head = conceiver.head(None)[0]
    concepts = ConceptReading(conceiver, head, is_kept).summary()
    return record.model_copy(update={"joint": joint, "concepts": concepts})
