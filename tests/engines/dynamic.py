"""Jobs of a user's own, which workers import."""

from jobflow import Response, job

from hessflow import MLVibrationMaker


@job
def highest_frequency(document):
    return float(document.frequencies_cm[-1])


@job
def refine(document):
    return Response(replace=MLVibrationMaker("emt", step=0.01).make(document.geometry))
