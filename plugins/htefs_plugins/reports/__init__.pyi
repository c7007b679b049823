from .document import save_picture as save_picture
from .page import notebook_view as notebook_view
from .page import write_report as write_report
from .record import as_json as as_json
from .record import write_record as write_record
from .terminal import paragraph as paragraph
from .terminal import roles as roles
from .terminal import summary as summary
