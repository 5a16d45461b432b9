"""Where the report bears on the GDPR. It points to evidence, and draws no legal conclusion."""

ARTICLES = (
    ("Article", "What this export shows", "What it does not show"),
    (
        "5: principles",
        "Each job's declared purpose, and a charge that the silo signed for each release.",
        "That the purpose is legitimate, or that the data is accurate and not kept too long.",
    ),
    (
        "17: erasure",
        "The dates of the requests, the method, the guarantee that holds, when a refresh made it "
        "exact, and whether each silo confirmed that the old weights were destroyed.",
        "Deletion from source systems, backups or downloaded models.",
    ),
    (
        "18: restriction",
        "When data was taken out of use, and when that was lifted.",
        "Erasure: under a restriction, the earlier model is kept.",
    ),
    (
        "19: notification",
        "Who had downloaded a model before each erasure.",
        "That they were told, or that they deleted their copies.",
    ),
    (
        "25: protection by design",
        "The noise, the secure aggregation and the privacy budget that were in force for each job "
        "and dataset, and what each intake of persons has spent.",
        "That these are appropriate to the risk.",
    ),
    (
        "26: joint controllers",
        "The parties, their declared roles, and each silo's signed approval of the same job, and "
        "of each new member.",
        "The arrangement between them, or whether the declared roles are the true ones.",
    ),
    (
        "30: records",
        "Purposes, categories of data, recipients of models and technical measures, "
        "for these jobs.",
        "Time limits, transfers to third countries, and all other processing.",
    ),
    (
        "35: impact assessment",
        "What leaves a silo, who could read it, and the assumptions behind ε.",
        "The assessment itself, of necessity, proportionality and remaining risk.",
    ),
)
