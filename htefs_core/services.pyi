from htefs_plugins import reports as reports
from htefs_plugins.benchmarks.held_out_loss import compute_held_out_loss as compute_held_out_loss
from htefs_plugins.benchmarks.runner import compare as compare
from htefs_plugins.designs.censoring.state import FollowUp as FollowUp
from htefs_plugins.designs.dose import prediction
from htefs_plugins.designs.instrument.state import TakeUp as TakeUp
from htefs_plugins.evaluation import evaluate_model as evaluate_model
from htefs_plugins.migration.unpickling import unpickle as unpickle
from htefs_plugins.outcomes.models import fit_outcomes as fit_outcomes
from htefs_plugins.plans.reading import Plan as Plan
from htefs_plugins.plans.writing import save_plan as save_plan
from htefs_plugins.reports import drawing as drawing
from htefs_plugins.reports import plots as plots
from htefs_plugins.reports import wording as wording
from htefs_plugins.reports.paper import write_paper as write_paper
from htefs_plugins.sql import build_query as build_query
from htefs_plugins.tables.encoding.encoder import Encoder as Encoder
from htefs_plugins.tables.encoding.preparation import prepare as prepare
from htefs_plugins.tables.frames import find_columns as find_columns
from htefs_plugins.tables.readers.codebook import read_codebook as read_codebook
from htefs_plugins.tables.readers.reading import read_table as read_table
from htefs_plugins.timing.sources.language_model import options

doses = prediction
language_model = options
