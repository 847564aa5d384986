"""Training a model together with its concepts."""

from dataclasses import dataclass

from auditor.checkpoints import Checkpoint
from auditor.config.sections import RetrainSettings
from auditor.extras.concept_head import ConceptHead
from auditor.extras.concepts import FITTED_ROWS, Conceiver
from auditor.mitigation.lessons import Lessons
from auditor.mitigation.objective import Tutoring
from auditor.mitigation.search import CLEARLY, Found, fault, validate
from auditor.mitigation.student import State, Student
from auditor.results import Trial


@dataclass(frozen=True)
class Joint:
    trial: Trial
    state: State
    head: ConceptHead
    is_kept: bool  # it keeps to the budget, and is not clearly worse than the model without


def train_jointly(
    student: Student,
    conceiver: Conceiver,
    lessons: Lessons,
    found: Found,
    settings: RetrainSettings,
    work: Checkpoint,
) -> Joint:
    """The chosen trial again, from the original, with the concepts' losses added."""
    assert found.chosen
    penalty, training = found.chosen.penalty or 0, lessons.training_rows
    student.take(student.original)
    head = conceiver.fitted(conceiver.sample(training, FITTED_ROWS))
    tutoring = Tutoring(head, conceiver.layer, conceiver.labels_of(head, lessons.rows))
    state = student.fine_tune(
        lessons,
        penalty,
        steps=found.steps,
        seed=conceiver.seed,
        checkpoint=work / "training-concepts",
        tutoring=tutoring,
    )
    student.take(state)
    conceiver.settled(head, conceiver.sample(training, FITTED_ROWS))
    trial = validate(
        student.classifier, lessons, penalty, found.trials[0].accuracy - settings.budget
    )
    is_kept = trial.is_within_budget and fault(trial) < fault(found.chosen) + CLEARLY
    return Joint(trial, state, head, is_kept)
