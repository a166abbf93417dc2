#import "sheet.typ": *
#show: on-paper.with("EcoRad colorectal cancer report")
#sheet(data.sheet)
