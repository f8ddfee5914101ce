"""Spellings from C1 to C3 and nitrogen chemistry, model-labelled with what they mean."""

# On each line: a SMILES, then spellings of that molecule.
MEANT = """
[H][H]            H2
O                 H2O OH2 HOH
[OH]              OH HO *OH
[O]O              OOH HOO HO2 O2H
OO                H2O2 HOOH
O=O               O2 OO
[O]O[O]           O3
C                 CH4
[CH3]             CH3 H3C
[C]=O             CO OC
O=C=O             CO2 OCO COO OOC
[CH]=O            CHO HCO OCH
[C]O              COH HOC
[CH]O             CHOH HCOH HOCH
C=O               CH2O H2CO OCH2 HCHO
C[O]              CH3O OCH3 H3CO
[CH2]O            CH2OH H2COH HOCH2
CO                CH3OH H3COH HOCH3 CH4O
O=[C]O            COOH HOCO OCOH CO2H HOOC HO2C
[O]C=O            HCOO *OCHO CHOO HCO2 OOCH O2CH
OC=O              HCOOH HCO2H CHOOH HOCHO HC(O)OH HOOCH
[O]C[O]           H2COO OCH2O CH2OO
[O]CO             H2COOH OCH2OH HOCH2O
O[C]O             HOCOH C(OH)2 COHOH
O[CH]O            HCOHOH CH(OH)2
OCO               CH2(OH)2 HOCH2OH
[O]C([O])=O       CO3
[O]C(O)=O         HCO3 HOCOO CO3H OCOOH
OC(O)=O           H2CO3 HOCOOH (HO)2CO CO(OH)2
CO[O]             CH3OO OOCH3
COO               CH3OOH HOOCH3 CH3O2H
OOC=O             HCOOOH HCO3H
[C]#C             C2H CCH HCC
C#C               C2H2 CHCH HCCH
[C]=C             CCH2 H2CC
[CH]=C            CHCH2 CH2CH H2CCH HCCH2
[C]C              CCH3 CH3C
C=C               C2H4 CH2CH2 H2CCH2
[CH]C             CHCH3 CH3CH H3CHC
[CH2]C            C2H5 CH2CH3 CH3CH2 H3CH2C
CC                C2H6 CH3CH3
[C]=C=O           CCO OCC
[CH]=C=O          CHCO HCCO OCCH
C=C=O             CH2CO H2CCO
C[C]=O            CH3CO COCH3 OCCH3
[CH2]C=O          CH2CHO OHCCH2 CHOCH2 OCHCH2 H2CCHO
C=[C]O            CH2COH H2CCOH COHCH2 HOCCH2
CC=O              CH3CHO OCHCH3 OHCCH3 CH3C(O)H HCOCH3
C[C]O             CH3COH COHCH3
C=CO              CH2CHOH C2H3OH
[CH2]C[O]         CH2CH2O OCH2CH2
CC[O]             CH3CH2O OCH2CH3 OC2H5
C[CH]O            CH3CHOH CHOHCH3 HOCHCH3
[CH2]CO           CH2CH2OH HOCH2CH2
[CH2]OC           CH2OCH3 CH3OCH2
CCO               C2H5OH CH3CH2OH HOC2H5 OHCH2CH3 HOCH2CH3
COC               CH3OCH3 (CH3)2O H3COCH3
O=C=C=O           OCCO COCO
O=[C]C=O          OCCHO COCHO CHOCO
O[C]=[C]O         HOCCOH COHCOH
O=CC=O            CHOCHO OHCCHO OCHCHO (CHO)2
OCC=O             HOCH2CHO CH2OHCHO CHOCH2OH
[O]C[CH]O         OCH2CHOH CHOHCH2O
OCCO              HOCH2CH2OH CH2OHCH2OH (CH2OH)2 HO(CH2)2OH HOH2CCH2OH C2H4(OH)2
CC([O])=O         CH3COO CH3CO2 OOCCH3 O2CCH3 OCOCH3 CH3C(O)O
CO[C]=O           COOCH3 CH3OCO CO2CH3 CH3OOC
CC(O)=O           CH3COOH CH3CO2H HOOCCH3 CH3C(O)OH
COC=O             HCOOCH3 CH3OCHO HCO2CH3 CH3OOCH HC(O)OCH3
[CH2]C(O)=O       CH2COOH
CC(=O)OO          CH3COOOH CH3CO3H
OC(=O)C(O)=O      HOOCCOOH (COOH)2 COOHCOOH
COOC              CH3OOCH3
CCC               C3H8 CH3CH2CH3
C=CC              C3H6 CH3CHCH2 CH2CHCH3
C[CH]C            CH3CHCH3 (CH3)2CH CH(CH3)2
[CH]CC            CHCH2CH3 CH3CH2CH
C=C[CH2]          CH2CHCH2
C=C=C             CH2CCH2
CC#C              CH3CCH
CCC=O             C2H5CHO CH3CH2CHO OHCC2H5
CC(C)=O           CH3COCH3 (CH3)2CO CH3C(O)CH3 OC(CH3)2
CC([CH2])=O       CH3COCH2 CH2COCH3
CC[C]=O           C2H5CO CH3CH2CO COC2H5
C=CC=O            CH2CHCHO C2H3CHO
C=CCO             CH2CHCH2OH
C=COC             CH2CHOCH3 CH3OCHCH2
CC(C)[O]          (CH3)2CHO CH3CH(O)CH3 OCH(CH3)2
C[C](C)O          CH3COHCH3 (CH3)2COH
CC(C)O            CH3CHOHCH3 (CH3)2CHOH CH3CH(OH)CH3
CCCO              CH3CH2CH2OH C2H5CH2OH CH3(CH2)2OH
CCOC              CH3OC2H5 C2H5OCH3 CH3CH2OCH3
[CH2]OCC          CH2OC2H5 CH2OCH2CH3
CCC(O)=O          C2H5COOH CH3CH2COOH
CC(=O)OC          CH3COOCH3 CH3CO2CH3 CH3OOCCH3
CCOC=O            HCOOCH2CH3 C2H5OCHO
COC(=O)OC         CH3OCOOCH3 (CH3O)2CO CO(OCH3)2
COCOC             CH3OCH2OCH3 CH2(OCH3)2
CC(=O)CO          CH3COCH2OH
CC(O)C(O)=O       CH3CHOHCOOH CH3CH(OH)COOH
OCC(O)CO          CH2OHCHOHCH2OH HOCH2CH(OH)CH2OH
N#N               N2 NN
[N]=N             N2H NNH HNN
N=N               NHNH HNNH
[N]N              NNH2 H2NN
[NH]N             N2H3 NHNH2 NH2NH H2NNH
NN                N2H4 NH2NH2 H2NNH2
N                 NH3 H3N
[N]=O             NO ON
N=O               HNO NHO ONH
[N]O              NOH HON
[NH]O             NHOH HNOH HONH
N[O]              NH2O H2NO ONH2
NO                NH2OH H2NOH HONH2 OHNH2
[O]N=O            NO2 ONO
ON=O              HONO HNO2 ONOH NOOH NO2H
[O][N+]([O-])=O   NO3 ONO2
O[N+]([O-])=O     HNO3 HONO2 NO3H
OON=O             HOONO ONOOH
[N-]=[N+]=O       N2O NNO ONN
[NH]N=O           NHNO ONNH NONH
NN=O              NH2NO H2NNO ONNH2
O=N(=O)N(=O)=O    N2O4 O2NNO2 NO2NO2
C#N               HCN NCH CHN
[C]=N             HNC CNH
[CH]=N            HCNH CHNH
C=[N]             H2CN CH2N
C=N               CH2NH H2CNH
CN                CH3NH2 H2NCH3 CH5N
[N]=C=O           NCO OCN
N=C=O             HNCO NHCO CONH OCNH
OC#N              HOCN NCOH
N[C]=O            NH2CO CONH2 H2NCO
NC=O              HCONH2 NH2CHO H2NCHO CHONH2
NC(N)=O           NH2CONH2 CO(NH2)2 (NH2)2CO H2NCONH2
NC(O)=O           NH2COOH
CN=O              CH3NO ONCH3
C[N+]([O-])=O     CH3NO2 O2NCH3 NO2CH3
CON=O             CH3ONO
CO[N+]([O-])=O    CH3ONO2
CC#N              CH3CN NCCH3
C[N+]#[C-]        CH3NC
CCN               C2H5NH2 CH3CH2NH2
CNC               CH3NHCH3 (CH3)2NH
CN(C)C            (CH3)3N N(CH3)3
CC(N)=O           CH3CONH2
NCC(O)=O          NH2CH2COOH
CC(N)C(O)=O       CH3CHNH2COOH
CN(C)N=O          (CH3)2NNO ONN(CH3)2
C=CC#N            CH2CHCN C2H3CN
N#CC#N            NCCN C2N2
CS(C)=O           CH3SOCH3 (CH3)2SO
O=C=S             COS OCS
O=S=O             SO2
OS(O)(=O)=O       H2SO4
ClC(Cl)Cl         CHCl3 Cl3CH
ClC(Cl)=O         COCl2
c1ccccc1          C6H6
Oc1ccccc1         C6H5OH HOC6H5
"""

# On each line: a spelling, then SMILES of molecules that it could mean.
AMBIGUOUS = """
NON         [N]N=O [N]O[N]
CON         [N]=C=O [C]O[N]
CSO         O=C=S [C]S[O]
CH2OOH      [O]CO [CH2]OO
C2H4OH      [CH2]CO C[CH]O
C3H7OH      CCCO CC(C)O
CH3CHOCH3   CC(C)[O] C[CH]OC
CH2OCH2     [CH2]O[CH2] [CH2]C[O]
CH2OCHO     [CH2]OC=O [O]CC=O
CH2OCO      [CH2]O[C]=O [O]C[C]=O
COOCH2      [CH2]O[C]=O [CH2]C([O])=O
CHCOCH3     [CH]C(C)=O C#COC
OHC         [C]O [CH]=O
OHCOH       OC=O O[C]O
CHOCH3      CC=O [CH]OC
OHCO        O=[C]O [O]C=O
OHCCH       OC#C [CH]C=O
OCOO        [O]C([O])=O [O]O[C]=O
HOOCH2      [CH2]OO [O]CO
NOCH3       CN=O CO[N]
CNCH3       CC#N C[N+]#[C-]
NH2CNHNH2   NC(N)=N N[C]NN
"""

# Sum formulas of several isomers.
SUM_FORMULAS = "C2H3 C2H4O C2H5O C2H6O CHO2 CH2O2 H2CO2 CH3O2 C2H4O2 C3H6O C3H7 N2H2 CHNO C4H10"
