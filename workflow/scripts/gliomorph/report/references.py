"""The references that the methods text shares, and their numbering."""

REFERENCES = {
    "paper": (
        "Morphodynamic Modeling of Glioblastoma Using 3D Autoencoders and Neural Ordinary "
        "Differential Equations: Identification of Morphological Attractors and Dynamic Phase Maps."
    ),
    "ibsi": (
        "Zwanenburg A, Vallières M, Abdalah MA, et al. The Image Biomarker Standardization "
        "Initiative: standardized quantitative radiomics for high-throughput image-based "
        "phenotyping. Radiology. 2020;295(2):328-338. doi:10.1148/radiol.2020191145"
    ),
    "icc": (
        "Koo TK, Li MY. A guideline of selecting and reporting intraclass correlation coefficients "
        "for reliability research. J Chiropr Med. 2016;15(2):155-163. doi:10.1016/j.jcm.2016.02.012"
    ),
    "n4": (
        "Tustison NJ, Avants BB, Cook PA, et al. N4ITK: improved N3 bias correction. IEEE Trans "
        "Med Imaging. 2010;29(6):1310-1320. doi:10.1109/TMI.2010.2046908"
    ),
    "ode": (
        "Chen RTQ, Rubanova Y, Bettencourt J, Duvenaud D. Neural ordinary differential equations. "
        "Advances in Neural Information Processing Systems 31. 2018. arXiv:1806.07366"
    ),
    "lifelines": (
        "Davidson-Pilon C. lifelines: survival analysis in Python. J Open Source Softw. "
        "2019;4(40):1317. doi:10.21105/joss.01317"
    ),
    "firth": (
        "Heinze G, Schemper M. A solution to the problem of monotone likelihood in Cox regression. "
        "Biometrics. 2001;57(1):114-119."
    ),
    "zph": (
        "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on weighted "
        "residuals. Biometrika. 1994;81(3):515-526."
    ),
    "power": (
        "Hsieh FY, Lavori PW. Sample-size calculations for the Cox proportional hazards regression "
        "model with nonbinary covariates. Control Clin Trials. 2000;21(6):552-560."
    ),
    "combat": (
        "Fortin JP, Cullen N, Sheline YI, et al. Harmonization of cortical thickness measurements "
        "across scanners and sites. NeuroImage. 2018;167:104-120. "
        "doi:10.1016/j.neuroimage.2017.11.024"
    ),
    "rano": (
        "Ellingson BM, Wen PY, Cloughesy TF. Modified criteria for radiographic response "
        "assessment in glioblastoma clinical trials. Neurotherapeutics. 2017;14(2):307-320. "
        "doi:10.1007/s13311-016-0507-6"
    ),
}


class Citations:
    """Assigns reference numbers in order of first citation."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def format_citation(self, reference: str) -> str:
        """Return "[number]" for the full citation `reference`."""
        return f"[{self._numbers.setdefault(reference, len(self._numbers) + 1)}]"

    def list_references(self) -> list[str]:
        """Return the cited references with their numbers, which an HTML list would lose on copy."""
        return [f"[{number}] {reference}" for reference, number in self._numbers.items()]
